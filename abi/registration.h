/* The record with which a program opens each of its two sockets. */
#pragma once

#include <tally/abi.h>

#define ABI_REGISTRATION_SIZE 136

void abi_registration_encode(const struct tally_abi_registration *registration,
			     unsigned char bytes[ABI_REGISTRATION_SIZE]);

/* -EPROTONOSUPPORT for another version or byte order, and -EPROTO for nonsense. */
int abi_registration_decode(const unsigned char bytes[ABI_REGISTRATION_SIZE],
			    struct tally_abi_registration *registration);
