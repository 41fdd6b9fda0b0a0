/* Two ranks, on which a second thread frees an object that the main thread's call is using. MPI allows that: the call
 * completes normally. The scenario `invalid` instead passes invalid handles, and prints the errors that it gets.
 *
 * The order does not depend on timing. Either rank 1 lets the call on rank 0 end only after the object has been freed,
 * or late_return.c has it freed just before the call returns. */
#include <mpi.h>
#include <pthread.h>

#include "../common/support.h"

enum { DATA, FREED, ANSWER };

static int rank, values[4] = {1, 2, 3, 4}, got[4];
static MPI_Datatype pair, successor;
static MPI_Comm comm;
static MPI_Group partner;

static void notify(int peer, int tag) { MPI_Send(NULL, 0, MPI_INT, peer, tag, MPI_COMM_WORLD); }
static void await(int peer, int tag) { MPI_Recv(NULL, 0, MPI_INT, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

static void (*free_object)(void);

/* Waits until rank 1 has seen the call of the main thread begin, frees the object, and tells rank 1. */
static void *freer(void *unused) {
    await(1, DATA);
    free_object();
    notify(1, FREED);
    return unused;
}

/* On rank 1: has the object freed, once the call on rank 0 is known to have begun. */
static void have_it_freed(void) {
    notify(0, DATA);
    await(0, FREED);
}

static void during(void (*call)(void), void (*free_it)(void)) {
    pthread_t thread;
    free_object = free_it;
    REQUIRE(pthread_create(&thread, NULL, freer, NULL) == 0);
    call();
    REQUIRE(pthread_join(thread, NULL) == 0);
}

extern void (*before_return)(void);

static void *free_now(void *unused) {
    free_object();
    return unused;
}

static void free_on_a_thread(void) {
    pthread_t thread;
    before_return = NULL;
    REQUIRE(pthread_create(&thread, NULL, free_now, NULL) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

static void at_the_end_of(void (*call)(void), void (*free_it)(void)) {
    free_object = free_it;
    before_return = free_on_a_thread;
    call();
    REQUIRE(before_return == NULL);
}

static void make_pair(void) {
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
}

/* The new type often gets the handle of the old one. */
static void replace_pair(void) {
    MPI_Type_free(&pair);
    MPI_Type_contiguous(1000000, MPI_INT, &successor);
    MPI_Type_commit(&successor);
}

static FRAME void exchange_pair(void) {
    MPI_Sendrecv(values, 1, pair, 1, ANSWER, got, 1, MPI_INT, 1, ANSWER, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void datatype(void) {
    make_pair();
    if (rank == 0) return during(exchange_pair, replace_pair);
    MPI_Recv(got, 2, MPI_INT, 0, ANSWER, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    have_it_freed();
    MPI_Send(got + 1, 1, MPI_INT, 0, ANSWER, MPI_COMM_WORLD);
}

/* A message this long is not sent before it is received. */
enum { MANY = 1 << 20 };
static int many[2 * MANY];

static FRAME void send_pairs(void) { MPI_Send(many, MANY, pair, 1, ANSWER, MPI_COMM_WORLD); }

static void hot_call(void) {
    make_pair();
    if (rank == 0) return during(send_pairs, replace_pair);
    MPI_Probe(0, ANSWER, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    have_it_freed();
    MPI_Recv(many, 2 * MANY, MPI_INT, 0, ANSWER, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static const int ones[2] = {1, 1}, places[2] = {0, 2 * sizeof(int)};

static FRAME void exchange_typed(void) {
    MPI_Datatype types[2] = {pair, pair};
    MPI_Alltoallw(values, ones, places, types, got, ones, places, types, MPI_COMM_WORLD);
}

static void datatype_array(void) {
    make_pair();
    at_the_end_of(exchange_typed, replace_pair);
}

static FRAME void exchange_on_comm(void) {
    MPI_Sendrecv(values, 2, MPI_INT, 0, ANSWER, got, 1, MPI_INT, 0, ANSWER, comm, MPI_STATUS_IGNORE);
}

static void free_comm(void) { MPI_Comm_free(&comm); }

/* The ranks are in reverse order in the communicator, so popmeter has to translate them. */
static void exchange_until_freed(void) {
    if (rank == 0) return during(exchange_on_comm, free_comm);
    MPI_Recv(got, 2, MPI_INT, 1, ANSWER, comm, MPI_STATUS_IGNORE);
    have_it_freed();
    MPI_Send(got + 1, 1, MPI_INT, 1, ANSWER, comm);
    free_comm();
}

static void communicator(void) {
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    MPI_Sendrecv(values, 1, MPI_INT, rank, DATA, got, 1, MPI_INT, rank, DATA, comm, MPI_STATUS_IGNORE);
    exchange_until_freed();
}

static void new_communicator(void) {
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    exchange_until_freed();
}

static FRAME void gather_neighbours(void) { MPI_Neighbor_allgather(values, 2, MPI_INT, got, 2, MPI_INT, comm); }

/* Each rank has one neighbour. The collective is the first call on a duplicate of the grid. */
static void topology(void) {
    MPI_Comm line;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    MPI_Comm_dup(line, &comm);
    at_the_end_of(gather_neighbours, free_comm);
}

static MPI_Win window;

static FRAME void start_epoch(void) { MPI_Win_start(partner, 0, window); }

static void replace_group(void) {
    MPI_Group_free(&partner);
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){1, 0}, &partner);
}

static void group(void) {
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){1 - rank}, &partner);
    int *memory;
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    if (rank == 0) {
        at_the_end_of(start_epoch, replace_group);
        MPI_Win_complete(window);
    } else {
        MPI_Win_post(partner, 0, window);
        MPI_Win_wait(window);
    }
    MPI_Win_free(&window);
}

static void print_error(MPI_Comm *where, int *code, ...) {
    int kind;
    MPI_Error_class(*code, &kind);
    if (rank == 0) printf("error %d on %s\n", kind, *where == comm ? "the call's communicator" : "another");
}

static void print_result(int code) {
    if (rank == 0) puts(code == MPI_SUCCESS ? "returned success" : "returned failure");
}

static void invalid(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(print_error, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Datatype none[2] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    MPI_Group no_group = MPI_GROUP_NULL;
    MPI_Comm no_comm = MPI_COMM_NULL;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    print_result(MPI_Send(values, 1, none[0], 0, DATA, comm));
    print_result(MPI_Ssend(values, 1, pair, 0, DATA, comm));
    print_result(MPI_Alltoallw(values, ones, places, none, got, ones, places, none, comm));
    print_result(MPI_Alltoallw(values, ones, places, none, got, ones, places, none, no_comm));
    print_result(MPI_Type_free(none));
    print_result(MPI_Group_free(&no_group));
    print_result(MPI_Comm_free(&no_comm));
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    REQUIRE(provided == MPI_THREAD_MULTIPLE);
    rank = world_rank();
    SCENARIO(datatype);
    SCENARIO(hot_call);
    SCENARIO(datatype_array);
    SCENARIO(communicator);
    SCENARIO(new_communicator);
    SCENARIO(topology);
    SCENARIO(group);
    SCENARIO(invalid);
    if (rank == 0) printf("got %d %d\n", got[0], got[3]);
    return MPI_Finalize();
}
