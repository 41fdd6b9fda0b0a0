/* Prints how many bytes of stack each of several calls takes, both at its first use and later.
 *
 * The first argument says on which kind of stack the calls are made: thread, fiber or signal_stack. That stack is
 * filled with a pattern before each call. With -DWITH_MPI, the calls are MPI's. */
#define _GNU_SOURCE
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "../common/support.h"
#include "popmeter.h"

#define UNINSTRUMENTED __attribute__((no_instrument_function))

enum { STACK_BYTES = 256 << 10, PATTERN = 0xa5 };
static _Alignas(4096) volatile unsigned char stack[STACK_BYTES];

/* Runs a step, and prints the depth that it has reached below this function's frame. */
static FRAME UNINSTRUMENTED void measure(const char *name, void (*step)(void)) {
    const long top = (volatile unsigned char *)__builtin_frame_address(0) - stack - 128;
    for (long place = 0; place < top; place++) stack[place] = PATTERN;
    step();
    long lowest = 0;
    while (lowest < top && stack[lowest] == PATTERN) lowest++;
    printf("%s %ld\n", name, top - lowest);
}

#define MEASURE(step) measure(#step, step)

static volatile long sink;
static int descriptor;
static FILE *stream;

static FRAME void open_file(void) { descriptor = open("data", O_RDWR | O_CREAT, 0600); }
static FRAME void write_file(void) { REQUIRE(write(descriptor, "x", 1) == 1); }
static FRAME void close_file(void) { close(descriptor); }
static FRAME void put_character(void) { REQUIRE(fputc('x', stream) == 'x'); }
static FRAME void print_number(void) { REQUIRE(fprintf(stream, "%ld", sink) > 0); }
static FRAME void begin_region(void) { popmeter_region_begin("step"); }
static FRAME void end_region(void) { popmeter_region_end("step"); }
static FRAME void plain_function(void) { sink++; }

static FRAME void block_signals(void) {
    static sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Computes for long enough to be sampled many times. */
static FRAME void compute(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (int i = 0; i < 100000; i++) sink++;
}

#ifdef WITH_MPI
static int sent, received;
static const int zero[] = {0}, one[] = {1};
static MPI_Comm copy, ring;
static MPI_Win window;
static void *window_memory;
static MPI_Datatype pair;
static MPI_Request requests[2];
static MPI_Status statuses[24];

static FRAME void barrier(void) { MPI_Barrier(MPI_COMM_SELF); }
static FRAME void send_nowhere(void) { MPI_Send(&sent, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF); }
static FRAME void duplicate(void) { MPI_Comm_dup(MPI_COMM_WORLD, &copy); }
static FRAME void probe(void) { MPI_Iprobe(0, 1, copy, &received, statuses); }
static FRAME void start_receive(void) { MPI_Irecv(&received, 1, MPI_INT, 0, 0, copy, requests); }
static FRAME void start_send(void) { MPI_Isend(&sent, 1, pair, 0, 0, copy, requests + 1); }
static FRAME void wait_all(void) { MPI_Waitall(2, requests, statuses); }
static FRAME void exchange(void) { MPI_Sendrecv(&sent, 1, MPI_INT, 0, 0, &received, 1, MPI_INT, 0, 0, copy, statuses); }
static FRAME void reduce(void) { MPI_Allreduce(&sent, &received, 1, MPI_INT, MPI_SUM, copy); }
static FRAME void gather(void) { MPI_Allgatherv(&sent, 1, MPI_INT, &received, one, zero, MPI_INT, copy); }
static FRAME void prepare_send(void) { MPI_Send_init(&sent, 1, MPI_INT, MPI_PROC_NULL, 0, copy, requests); }
static FRAME void start_synchronous(void) { MPI_Issend(&sent, 1, MPI_INT, MPI_PROC_NULL, 0, copy, requests); }
static FRAME void start_barrier(void) { MPI_Ibarrier(copy, requests); }
static FRAME void start_prepared(void) { MPI_Start(requests); }
static FRAME void wait_one(void) { MPI_Wait(requests, statuses); }
static FRAME void free_request(void) { MPI_Request_free(requests); }
static FRAME void free_copy(void) { MPI_Comm_free(&copy); }

static FRAME void all_to_all(void) { MPI_Alltoallw(&sent, one, zero, &pair, &received, one, zero, &pair, copy); }
static FRAME void exchange_pair(void) { MPI_Sendrecv(&sent, 1, pair, 0, 0, &received, 1, pair, 0, 0, copy, statuses); }
static FRAME void broadcast(void) { MPI_Bcast(&sent, 1, pair, 0, MPI_COMM_WORLD); }
static FRAME void make_ring(void) { MPI_Cart_create(copy, 1, one, one, 0, &ring); }
static FRAME void with_neighbours(void) { MPI_Neighbor_allgather(&sent, 0, MPI_INT, &received, 0, MPI_INT, ring); }
static FRAME void make_window(void) { MPI_Win_allocate(4, 1, MPI_INFO_NULL, copy, &window_memory, &window); }
static FRAME void lock_window(void) { MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window); }
static FRAME void put(void) { MPI_Put(&sent, 1, pair, 0, 0, 1, MPI_INT, window); }
static FRAME void unlock_window(void) { MPI_Win_unlock(0, window); }
static FRAME void free_window(void) { MPI_Win_free(&window); }

/* Makes enough calls to fill pages of the event log. */
static FRAME void many_calls(void) {
    for (int i = 0; i < 50000; i++) send_nowhere();
}

/* Completes wildcard receives in each way, and often enough that a page of the log fills at every point of that. */
static FRAME void many_completions(void) {
    static MPI_Request many[24];
    static int indices[24], count;
    for (int round = 0; round < 30000; round++) {
        const int pairs = round % 3 == 0 ? 12 : 1;
        for (int i = 0; i < pairs; i++) MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, many + i);
        for (int i = 0; i < pairs; i++) MPI_Isend(NULL, 0, round % 2 ? pair : MPI_INT, 0, round % 1000, MPI_COMM_SELF, many + pairs + i);
        if (round % 5 == 0) MPI_Waitany(2 * pairs, many, &count, MPI_STATUS_IGNORE);
        if (round % 7 == 0) MPI_Testsome(2 * pairs, many, &count, indices, statuses);
        MPI_Waitall(2 * pairs, many, statuses);
        MPI_Sendrecv(&sent, 1, pair, 0, 0, &received, 1, pair, MPI_ANY_SOURCE, 0, MPI_COMM_SELF, statuses);
    }
}

/* Waits in polling loops with each kind of gap, long enough for popmeter to ask the kernel about the thread. */
static FRAME void polling_loops(void) {
    static int is_done;
    for (int round = 0; round < 300; round++) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, requests);
        MPI_Issend(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, requests + 1);
        for (int poll = 0; poll < 1000; poll++) MPI_Testall(2, requests, &is_done, statuses);
        if (round % 3 == 0) sched_yield();
        if (round % 3 == 1) usleep(1);
        for (int i = 0; round % 3 == 2 && i < 100000; i++) sink++;
        MPI_Testall(2, requests, &is_done, statuses);
        MPI_Iprobe(0, 2, MPI_COMM_SELF, &is_done, statuses);
        MPI_Iprobe(0, 1, MPI_COMM_SELF, &is_done, statuses);
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, statuses);
        MPI_Iprobe(0, 2, MPI_COMM_SELF, &is_done, statuses);
        do MPI_Testall(2, requests, &is_done, statuses);
        while (!is_done);
    }
}

static UNINSTRUMENTED void parallel_steps(void) {
    MEASURE(polling_loops);
    MEASURE(many_completions), MEASURE(barrier), MEASURE(send_nowhere), MEASURE(duplicate), MEASURE(probe), MEASURE(start_receive);
    MEASURE(start_send), MEASURE(wait_all), MEASURE(exchange), MEASURE(reduce), MEASURE(gather), MEASURE(prepare_send);
    MEASURE(start_prepared), MEASURE(wait_one), MEASURE(free_request), MEASURE(all_to_all);
    MEASURE(start_synchronous), MEASURE(wait_one), MEASURE(start_barrier), MEASURE(wait_one);
    MEASURE(exchange_pair), MEASURE(broadcast), MEASURE(make_ring), MEASURE(with_neighbours), MEASURE(make_window);
    MEASURE(lock_window), MEASURE(put), MEASURE(unlock_window), MEASURE(free_window), MEASURE(free_copy), MEASURE(many_calls);
}
#else
static omp_lock_t lock;

static FRAME void region(void) {
#pragma omp parallel num_threads(1)
    sink++;
}

static FRAME void barrier(void) {
#pragma omp barrier
}

static FRAME void critical(void) {
#pragma omp critical
    sink++;
}

static FRAME void task(void) {
#pragma omp task
    sink++;
#pragma omp taskwait
}

static FRAME void set_lock(void) { omp_set_lock(&lock), omp_unset_lock(&lock); }

/* Makes enough regions to fill pages of the event log. */
static FRAME void many_regions(void) {
    for (int i = 0; i < 20000; i++) region();
}

/* Makes enough calls for some to go untimed. */
static FRAME void throttled_calls(void) {
    for (int i = 0; i < 60000; i++) critical(), task(), set_lock();
}

static UNINSTRUMENTED void parallel_steps(void) {
    MEASURE(region), MEASURE(many_regions);
    omp_init_lock(&lock);
#pragma omp parallel num_threads(1)
    MEASURE(barrier), MEASURE(critical), MEASURE(task), MEASURE(set_lock), MEASURE(throttled_calls);
}
#endif

static UNINSTRUMENTED void all_steps(void) {
    for (int round = 0; round < 2; round++) {
        parallel_steps();
        MEASURE(open_file), MEASURE(write_file), MEASURE(close_file), MEASURE(put_character), MEASURE(print_number);
        MEASURE(begin_region), MEASURE(end_region), MEASURE(plain_function), MEASURE(block_signals), MEASURE(compute);
    }
}

static UNINSTRUMENTED void *run_thread(void *unused) {
    all_steps();
    return unused;
}

static UNINSTRUMENTED void thread(void) {
    pthread_attr_t attributes;
    pthread_t id;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, (void *)stack, sizeof stack);
    REQUIRE(pthread_create(&id, &attributes, run_thread, NULL) == 0 && pthread_join(id, NULL) == 0);
}

static UNINSTRUMENTED void fiber(void) {
    static ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = (void *)stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, all_steps, 0);
    REQUIRE(swapcontext(&outer, &inner) == 0);
}

static UNINSTRUMENTED void run_handler(int signal) { (void)signal, all_steps(); }

/* Neither popmeter's alternate stack, nor a signal that it adds to a handler's mask, may be visible. */
static UNINSTRUMENTED void signal_stack(void) {
    struct sigaction action = {.sa_handler = run_handler, .sa_flags = SA_ONSTACK};
    stack_t before;
    popmeter_start();
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = (void *)stack, .ss_size = sizeof stack}, &before) == 0);
    printf("had_signal_stack %d\n", before.ss_flags == SS_DISABLE ? 0 : STACK_BYTES);
    REQUIRE(raise(SIGUSR1) == 0);
    REQUIRE(sigaction(SIGUSR1, NULL, &action) == 0 && !sigismember(&action.sa_mask, SIGURG));
}

UNINSTRUMENTED int main(int argc, char **argv) {
#ifdef WITH_MPI
    int provided;
    MPI_Init_thread(&argc, &argv, getenv("MULTIPLE") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &provided);
    MPI_Type_contiguous(1, MPI_INT, &pair), MPI_Type_commit(&pair);
#endif
    stream = fopen("text", "w");
    REQUIRE(stream != NULL && fputs("The buffer exists from here on.", stream) >= 0);
    SCENARIO(thread);
    SCENARIO(fiber);
    SCENARIO(signal_stack);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return 0;
}
