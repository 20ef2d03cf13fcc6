/* Tracepoints with every kind of field. liblttng-ust includes this file many times over. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER shop
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/programs/ust/provider.h"

#if !defined(SHOP_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define SHOP_PROVIDER_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_ENUM(shop, payment, LTTNG_UST_TP_ENUM_VALUES(
	lttng_ust_field_enum_value("cash", 0)
	lttng_ust_field_enum_value("card", 1)))

/* Some arguments come in vector registers, and some on the stack. */
LTTNG_UST_TRACEPOINT_EVENT(shop, sale,
	LTTNG_UST_TP_ARGS(double, price, int, amount, const char *, item, const char *, code,
			  size_t, length, uint16_t, port, long, fifth, long, sixth),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_float(double, price, price)
		lttng_ust_field_integer(int, cents, price * 100)
		lttng_ust_field_sequence_text(char, code, code, size_t, length)
		lttng_ust_field_integer(int8_t, amount, amount)
		lttng_ust_field_array(long, pair, &fifth, 1)
		lttng_ust_field_string(item, item)
		lttng_ust_field_array_text(char, initials, "abcdef", 2)
		lttng_ust_field_enum(shop, payment, int, paid, amount & 1)
		lttng_ust_field_integer_network(uint16_t, port, port)
		lttng_ust_field_integer_nowrite(uint64_t, large, fifth)
		lttng_ust_field_integer(long, pid, sixth)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(shop, sale, LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO)

LTTNG_UST_TRACEPOINT_EVENT(shop, jam, LTTNG_UST_TP_ARGS(int *, evaluations),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, serial, ++*evaluations)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(shop, jam, LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING)

LTTNG_UST_TRACEPOINT_EVENT_CLASS(shop, door, LTTNG_UST_TP_ARGS(int, number),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, number, number)))
LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(shop, door, shop, enter, LTTNG_UST_TP_ARGS(int, number))
LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(shop, door, shop, leave, LTTNG_UST_TP_ARGS(int, number))

LTTNG_UST_TRACEPOINT_EVENT(shop, start, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
