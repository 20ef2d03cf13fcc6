#pragma once

static const char *const cases[][2] = {
	{ "", "" },
	{ "8@x0 -4@x21  2@w30 -8@w1 ",
	  "register u8 r0; register s4 r21; register u2 r30; register s4 r1" },
	{ "8@sp 8@fp 8@lr 8@xzr -4@wzr",
	  "register u8 r31; register u8 r29; register u8 r30; value u8; value s4" },
	{ "8f@x2 8f@d0 4@s31 8@v1",
	  "register uf8 r2; register uf8 r64; register u4 r95; register u8 r65" },
	{ "-4@0 -4@-5 8@#0x1F 1@#-1", "value s4; value s4 -5; value u8 +31; value u1 -1" },
	{ "8@g 8@.L.str 8@table+16 8@x31",
	  "value u8 <g>; value u8 <.L.str>; value u8 <table> +16; value u8 <x31>" },
	{ "8@x0a 8@x01 8@spin", "value u8 <x0a>; value u8 <x01>; value u8 <spin>" },
	{ "-4@[x23] 8@[sp, 16] -8@[x19, -8] 1@[x29,#75]",
	  "memory s4 r23; memory u8 r31 +16; memory s8 r19 -8; memory u1 r29 +75" },
	{ "1@[x1, x26] -8@[x19, x26, lsl 3] 2@[sp, x1, lsl #1]",
	  "memory u1 r1 r26*1; memory s8 r19 r26*8; memory u2 r31 r1*2" },
	{ "1@[x1, w22, sxtw] 8@[x19, w24, uxtw 3] 8@[x0, xzr]",
	  "memory u1 r1 r22*1 int; memory u8 r19 r24*8 unsigned; memory u8 r0" },
	{ "4@[x0, #:lo12:count] 4@[x0, :lo12:.LANCHOR0+8]",
	  "memory u4 r0 low12 <count>; memory u4 r0 low12 <.LANCHOR0> +8" },
	{ "4@[x0, #:tprel_lo12_nc:local]", "memory u4 r0 low12 tls<local>" },
	{ "x0 3", "register u8 r0; value u8 +3" },
	{ "8@[x0, 8]! 8@[x0], 8 8@[w0] 8@[xzr] 8@[d0]",
	  "unknown; unknown; unknown; unknown; unknown" },
	{ "8@[x0, w1] 8@[x0, sp] 8@[x0, x1, lsl 5] 8@[x0, w1, lsl 2]",
	  "unknown; unknown; unknown; unknown" },
	{ "8@[x0, :got_lo12:g] 8@[x0, g] 8@[x0, :lo12:8] 8@[x0",
	  "unknown; unknown; unknown; unknown" },
	{ "4@g 8@a-b 8f@1.5e+0 8@x0 junk 8@ 16@q0",
	  "unknown; unknown; unknown; unknown; unknown; unknown" },
};

static const struct value_case values[] = {
	{ "-1@x0", 0x1234fe, -2 },    { "1@w0", 0x1234fe, 0xfe },
	{ "-4@x0", 0x1ffffffff, -1 }, { "8@w0", UINT64_MAX, UINT32_MAX },
	{ "-8@x0", UINT64_MAX, -1 },
};
