/*
 * The kernel's vDSO. The C library resolves a few ifuncs to code there, so that their calls never
 * pass through it. Those are counted in the vDSO, which otherwise has nothing for rules: the rest
 * of it is called by functions of the C library that have the same names.
 */
#pragma once

#include "probe/elf/module.h"

#define VDSO_NAME "linux-vdso.so.1"

bool module_is_vdso(const struct module *module);

/* The name that the C library has for one of the vDSO's functions. */
const char *vdso_plain_name(const char *name);

/* Whether the vDSO's function of this name stands in for the C library's. */
bool vdso_stands_in_for(const char *name);

/* A file with a copy of our own vDSO, which is every program's; or a negative errno. */
int vdso_open(void);
