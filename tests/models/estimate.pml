/*
 * tally_estimate_refresh() of libcounter/estimates.c. Each writer takes some quota, and one gives
 * it back; every add crosses the sum step. When all are done, the estimate must be exact.
 *
 * With NO_CROSSINGS, a writer trusts its compare-and-swap alone, which is not enough.
 */
byte lane[2], estimate, crossings, finished;

inline refresh() {
	atomic { crossings++; after = crossings };
	do
	::	before = after;
		old = estimate;
		sum = lane[0];
		sum = sum + lane[1];
		atomic { stored = estimate == old; estimate = (stored -> sum : estimate) };
#ifndef NO_CROSSINGS
		after = crossings;
#endif
		if :: stored && after == before -> break :: else fi
	od
}

active [2] proctype writer()
{
	byte before, after, old, sum;
	bool stored;

	lane[_pid]++;
	refresh();
	if :: _pid == 0 -> lane[_pid]--; refresh() :: else fi;
	atomic { finished++; assert(finished < 2 || estimate == lane[0] + lane[1]) }
}
