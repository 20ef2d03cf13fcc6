/* See arch_fuse() in arch.h. */
#include "runtime/arch/aarch64/assembly.h"

#define LARGEST_PAGE 65536

.macro fuse name, is_whole
function \name
	.if \is_whole
	ldr x0, [x0]
	.else
	b 1f
	.endif
	str x0, [x1]
	mov w0, #1
	ret
1:	mov w0, #0
	ret
end \name
.endm

	.text
	.balign LARGEST_PAGE
	fuse arch_fuse, 0
	fuse arch_whole_fuse, 1
	.balign LARGEST_PAGE
