#include "benchmarks/crew.h"

#include <err.h>
#include <math.h>
#include <numa.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAMPLES 21
#define SAMPLE_NS 1e6 /* for a worker alone; contention makes it longer */
#define LEGS 2	      /* of a sample; a migrating worker changes CPU between them */
#define LEAST_OVERLAP 0.8

struct span {
	double start, end, running;
};

struct worker {
	struct job *job;
	pthread_t thread;
	pid_t process;
	struct span spans[SAMPLES];
};

struct job {
	const struct crew *crew;
	measure_work *work;
	void *context;
	uint64_t leg; /* operations */
	uint64_t calibrated;
	_Alignas(128) int arrivals;
	_Alignas(128) struct worker workers[];
};

void *crew_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	return memory;
}

int crew_cpus(int node, int **cpus)
{
	struct bitmask *allowed = numa_allocate_cpumask();
	int count = 0;

	*cpus = calloc(allowed->size, sizeof(**cpus));
	if (!*cpus || numa_sched_getaffinity(0, allowed) < 0)
		err(EXIT_FAILURE, "cannot list the CPUs");
	for (int cpu = 0; cpu < (int)allowed->size; cpu++)
		if (numa_bitmask_isbitset(allowed, (unsigned int)cpu) &&
		    (node == CREW_ANY_NODE || numa_node_of_cpu(cpu) == node))
			(*cpus)[count++] = cpu;
	numa_free_cpumask(allowed);
	return count;
}

void crew_move_to(int cpu)
{
	struct bitmask *one = numa_allocate_cpumask();

	numa_bitmask_setbit(one, (unsigned int)cpu);
	if (numa_sched_setaffinity(0, one) < 0)
		err(EXIT_FAILURE, "sched_setaffinity");
	numa_free_cpumask(one);
}

/* Spinning, because waking from a sleep takes a good part of a sample. */
static void start_together(struct job *job, int sample)
{
	__atomic_add_fetch(&job->arrivals, 1, __ATOMIC_RELAXED);
	while (__atomic_load_n(&job->arrivals, __ATOMIC_RELAXED) < (sample + 1) * job->crew->size)
		;
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;
	struct job *job = worker->job;
	long place = worker - job->workers;

	crew_move_to(job->crew->cpus[place]);
	for (int sample = 0; sample < SAMPLES; sample++) {
		struct span *span = &worker->spans[sample];

		start_together(job, sample);
		span->start = measure_clock_ns(CLOCK_MONOTONIC);
		span->running = -measure_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		for (int leg = 0; leg < LEGS; leg++) {
			if (leg && job->crew->migrating)
				crew_move_to(job->crew->cpus[++place % job->crew->size]);
			job->work(job->context, job->leg);
		}
		span->running += measure_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		span->end = measure_clock_ns(CLOCK_MONOTONIC);
	}
	return NULL;
}

static void start_worker(struct worker *worker)
{
	pid_t process;

	if (!worker->job->crew->processes) {
		if (pthread_create(&worker->thread, NULL, run_worker, worker) != 0)
			errx(EXIT_FAILURE, "cannot start a thread");
		return;
	}
	process = fork();
	if (process < 0)
		err(EXIT_FAILURE, "fork");
	if (process == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		run_worker(worker);
		_exit(EXIT_SUCCESS);
	}
	worker->process = process;
}

static void await_worker(const struct worker *worker)
{
	if (worker->process)
		waitpid(worker->process, NULL, 0);
	else
		pthread_join(worker->thread, NULL);
}

/* The mean time of an operation, or 0 if the workers were not running together. */
static double sample_ns(const struct job *job, int sample)
{
	double last_start = 0, first_end = INFINITY, longest = 0, running = 0;

	for (int i = 0; i < job->crew->size; i++) {
		const struct span *span = &job->workers[i].spans[sample];

		if (span->running < LEAST_OVERLAP * (span->end - span->start))
			return 0;
		last_start = fmax(last_start, span->start);
		first_end = fmin(first_end, span->end);
		longest = fmax(longest, span->end - span->start);
		running += span->running;
	}
	/* A contended line favours some workers, who finish early: half in common must do. */
	if (first_end - last_start < longest / 2)
		return 0;
	return running / job->crew->size / (double)(LEGS * job->leg);
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median_ns(const struct job *job)
{
	double kept[SAMPLES] = { 0 };
	size_t count = 0;

	for (int sample = 0; sample < SAMPLES; sample++) {
		kept[count] = sample_ns(job, sample);
		count += kept[count] > 0;
	}
	qsort(kept, count, sizeof(*kept), compare_doubles);
	return kept[count / 2];
}

static void calibration_work(void *argument, uint64_t operations)
{
	struct job *job = argument;

	job->work(job->context, operations);
	job->calibrated += operations;
}

struct crew_result crew_measure(const struct crew *crew, measure_work *work, void *context,
				uint64_t unit)
{
	size_t size = sizeof(struct job) + (size_t)crew->size * sizeof(struct worker);
	struct job *job = crew_memory(size);
	struct crew_result result;

	*job = (struct job){ .crew = crew, .work = work, .context = context };
	job->leg = measure_calibrate(calibration_work, job, unit, SAMPLE_NS / LEGS);
	for (int i = 0; i < crew->size; i++) {
		job->workers[i].job = job;
		start_worker(&job->workers[i]);
	}
	for (int i = 0; i < crew->size; i++)
		await_worker(&job->workers[i]);
	result.ns = median_ns(job);
	result.operations = job->calibrated + job->leg * LEGS * SAMPLES * (uint64_t)crew->size;
	munmap(job, size);
	return result;
}
