/*
 * The wide cells of libcounter/wide.c. Each process adds 1 a few times to a value whose two halves are
 * always equal, so every value needs a box and a torn one shows.
 *
 * Without NO_RECHECK or NO_USES, which each leave out a step, no schedule fails.
 */
#define WRITERS 2
#define ADDS 3
#define BOXES (WRITERS * ADDS + 2)

/* A word is a box and the number of its use. */
#define BOX(word) ((word) / 16)
#ifdef NO_USES
#define NEXT_USE 0
#else
#define NEXT_USE 1
#endif

byte low[BOXES], high[BOXES];
byte allocated = 1, cell = 16, spares, added;

inline load() {
	old = cell;
	do
	::	value = low[BOX(old)];
		other = high[BOX(old)];
#ifdef NO_RECHECK
		break
#else
		atomic { if :: cell == old -> break :: else -> old = cell fi }
#endif
	od;
	assert(value == other)
}

inline take_box() {
	top = spares;
	do
	:: top == 0 -> atomic { allocated++; word = allocated * 16 }; break
	:: else ->
		other = low[BOX(top)];
		atomic {
			if
			:: spares == top -> spares = other; word = top + NEXT_USE; break
			:: else -> top = spares
			fi
		}
	od
}

inline give_up_box() {
	top = spares;
	do
	::	low[BOX(word)] = top;
		atomic { if :: spares == top -> spares = word; break :: else -> top = spares fi }
	od
}

active [WRITERS] proctype writer()
{
	byte old, value, other, top, word, done;

	do
	:: done == ADDS -> break
	:: else ->
		load();
		take_box();
		low[BOX(word)] = value + 1;
		high[BOX(word)] = value + 1;
		atomic {
			if
			:: cell == old -> assert(value == added); added++; done++; cell = word; word = old
			:: else
			fi
		};
		give_up_box();
		atomic { assert(allocated <= WRITERS + 1); old = 0; value = 0; other = 0; top = 0; word = 0 }
	od
}
