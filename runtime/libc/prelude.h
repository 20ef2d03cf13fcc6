/*
 * Comes before every file of the runtime.
 *
 * The runtime never calls the program's libc once it has patched anything. It links this folder's
 * own versions of the few functions that it needs, so that its calls are not counted, reach no
 * sanitizer or replacement allocator, and leave errno and the vector registers alone. Its
 * munmap() has more to do, and is in process/syscalls.c.
 */
#pragma once

/* Fortified calls would go to the program's libc after all. */
#undef _FORTIFY_SOURCE
