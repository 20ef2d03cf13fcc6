/*
 * The key insertion of libcounter/keys.c, one statement for each access to the file.
 *
 * A writer that dies is one that is never scheduled again. Every assertion holds in every state, no
 * statement waits, and the retries are bounded, so the dead neither confuse nor hold up the living.
 * Spin is sequentially consistent; the code's release and acquire pairs give the orders used here.
 *
 * Each of -DSEARCH_FIRST, -DADVANCE_FIRST and -DSWITCH_FIRST swaps two steps, and must fail.
 */
#define WRITERS 3
#define CAPACITY 2
#define INDEXES 3 /* index n has room for n keys */
#define START 0	  /* the record before the first; record w is writer w's draft */
#define DROPPED 9

byte text[WRITERS + 1];
byte next[WRITERS + 1];
byte number[WRITERS + 1];
byte newest = START;
byte current = 0;
bit entered[INDEXES * (WRITERS + 1)];
#define ENTRY(index, record) entered[(index) * (WRITERS + 1) + (record)]

/* Not in the file: the slot that each key has been given, for the assertions. */
byte slot_of[WRITERS + 1];
byte linked;

inline search()
{
	index = current;
	for (i : 1 .. WRITERS) {
		if
		:: atomic { ENTRY(index, i) && text[i] == key -> slot = number[i] }; goto done
		:: else
		fi
	}
}

inline advance(record)
{
	atomic { newest = (newest == last -> record : newest) }
}

inline settle(record)
{
#ifdef ADVANCE_FIRST
	advance(record);
#endif
	index = current;
	ENTRY(index, record) = 1;
	advance(record)
}

inline switch_index()
{
	atomic { current = (current == index -> index + 1 : current) }
}

inline make_room()
{
	index = current;
	if
	:: number[last] >= index ->
#ifdef SWITCH_FIRST
		switch_index();
#endif
		for (i : 1 .. WRITERS) {
			if
			:: ENTRY(index, i) -> ENTRY(index + 1, i) = 1
			:: else
			fi
		}
		switch_index()
	:: else
	fi
}

proctype writer(byte draft; byte key)
{
	byte last, follower, index, i, slot, tries;

	text[draft] = key;
retry:
	atomic { tries++; assert(tries <= 2 * CAPACITY + 1) }
#ifdef SEARCH_FIRST
	search();
	last = newest;
#else
	last = newest;
	search();
#endif
	follower = next[last];
	if
	:: number[last] == CAPACITY -> slot = DROPPED; goto done
	:: number[last] < CAPACITY && follower -> settle(follower); goto retry
	:: else
	fi;
	make_room();
	number[draft] = number[last] + 1;
	atomic {
		if
		:: next[last] -> goto retry
		:: else ->
			next[last] = draft;
			slot = number[draft];
			linked++;
			assert(slot == linked && !slot_of[key] && current >= linked);
			slot_of[key] = slot
		fi
	}
	settle(draft);
done:
	assert(slot == slot_of[key] || (slot == DROPPED && !slot_of[key] && linked == CAPACITY))
}

/* Writers are alike, so these are all the ways for their keys to be equal or not. */
init
{
	atomic {
		run writer(1, 1);
		if
		:: run writer(2, 1); run writer(3, 1)
		:: run writer(2, 1); run writer(3, 2)
		:: run writer(2, 2); run writer(3, 3)
		fi
	}
}
