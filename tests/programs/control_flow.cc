// The kinds of control flow that compilers make. Each flow_ function is called 90 times.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#ifdef __clang__
#define SITE extern "C" __attribute__((noinline))
#else
#define SITE extern "C" __attribute__((noipa))
#endif

static volatile long sink;

__attribute__((noinline, cold)) static long rarely(long n)
{
	sink = n;
	return sink + 1;
}

__attribute__((noinline)) static long often(long n)
{
	sink = n;
	return sink * 3;
}

static long (*volatile pointer)(long) = often;

SITE long flow_switch(long n)
{
	switch (n % 9) {
	case 0:
		return 4;
	case 1:
		sink = n;
		[[fallthrough]];
	case 2:
		return n * 5;
	case 3:
		return rarely(n);
	case 4:
		return often(n);
	case 5:
		return pointer(n);
	case 6:
		return rarely(n) + 2;
	default:
		return -n;
	}
}

SITE long flow_goto(long n)
{
	static void *const labels[] = { &&done, &&add, &&twice };
	long sum = 0;

	goto *labels[n % 3];
add:
	sum++;
twice:
	sum += often(sum);
	n /= 3;
	goto *labels[n % 3];
done:
	return sum;
}

SITE long flow_label_offsets(long n)
{
	static const int offsets[] = { 0, (int)((char *)&&add - (char *)&&done),
				       (int)((char *)&&twice - (char *)&&done) };
	long sum = 0;

	goto *((char *)&&done + offsets[n % 3]);
add:
	sum++;
twice:
	sum += often(sum);
	n /= 3;
	goto *((char *)&&done + offsets[n % 3]);
done:
	return sum;
}

SITE long flow_loop(long n)
{
	do
		sink = n;
	while ((n >>= 1) > 0);
	return n;
}

SITE long flow_cold(long n)
{
	if (n % 7 == 0)
		return rarely(n) + rarely(n + 1);
	return n;
}

SITE long flow_throw(long n)
{
	if (n % 3 == 0)
		throw n;
	return n;
}

static long (*volatile thrower)(long) = flow_throw;

SITE long flow_catch(long n)
{
	try {
		return thrower(n) + 1;
	} catch (long thrown) {
		return -thrown;
	}
}

struct announcement {
	~announcement()
	{
		puts("unwound");
	}
};

// The thread is unwound from the system call in which it waits.
static void *wait_for_cancellation(void *ready)
{
	announcement unused;

	pthread_barrier_wait(static_cast<pthread_barrier_t *>(ready));
	for (;;)
		pause();
}

static void cancel_a_thread()
{
	pthread_barrier_t ready;
	pthread_t thread;

	pthread_barrier_init(&ready, nullptr, 2);
	pthread_create(&thread, nullptr, wait_for_cancellation, &ready);
	pthread_barrier_wait(&ready);
	usleep(10000);
	pthread_cancel(thread);
	pthread_join(thread, nullptr);
}

int main()
{
	long (*volatile const functions[])(long) = { flow_switch, flow_goto, flow_label_offsets,
						     flow_loop,	  flow_cold, flow_catch };

	for (auto &function : functions) {
		long sum = 0;

		for (long n = 0; n < 90; n++)
			sum += function(n);
		printf("%ld\n", sum);
	}
	cancel_a_thread();
	return 0;
}
