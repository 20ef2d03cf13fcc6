#pragma once

struct account {
	long balance;
	int number;
};

extern volatile int sink;

static inline __attribute__((always_inline)) int record(int amount)
{
	sink = amount;
	if (amount % 3 == 0)
		sink = -amount;
	return amount + 1;
}

int left_side(int value);
int right_side(struct account *account);
