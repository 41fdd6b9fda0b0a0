/* Plants waits of one UNIT of time each, on three ranks, to show that the replay finds each kind of wait state at the
 * right call.
 *
 * Each function is a scenario, and the arguments name those to run. Ranks that have no part in a scenario sleep through
 * it, to leave the cores to the others. */
#include <mpi.h>

#include <signal.h>
#include <sys/time.h>

#include "../common/support.h"

/* UNIT is in milliseconds. A message of LARGE bytes is not buffered, so its send waits for the receive. */
enum { UNIT = 300, LARGE = 1 << 20 };
#define IGNORE MPI_STATUS_IGNORE

/* `rank` is this process's rank in MPI_COMM_WORLD, and `other` is its partner's rank in `pair`. */
static int rank, other, value, values[4];
static char large[LARGE];
/* A communicator of ranks 0 and 1 in the opposite order, which exposes any mix-up of local and world ranks. */
static MPI_Comm pair;
static MPI_Win window;
static MPI_Group partner;

/* Delays the rank `who` by a unit. */
static inline void late(int who) {
    if (rank == who) work(UNIT);
}

static inline void send_late(MPI_Comm comm, int to) {
    late(0);
    MPI_Send(&value, 1, MPI_INT, to, 0, comm);
}

static FRAME void late_sender(void) {
    if (rank == 0) send_late(pair, other);
    else MPI_Recv(&value, 1, MPI_INT, other, 0, pair, IGNORE);
}

static FRAME void same_source(void) {
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, other, 1, pair);
    if (rank == 0) send_late(pair, other);
    for (int tag = 0; rank == 1 && tag < 2; tag++) MPI_Recv(&value, 1, MPI_INT, other, tag, pair, IGNORE);
}

static FRAME void different_source(void) {
    if (rank != 1) send_late(MPI_COMM_WORLD, 1);
    for (int source = 0; rank == 1 && source < 3; source += 2) MPI_Recv(&value, 1, MPI_INT, source, 0, MPI_COMM_WORLD, IGNORE);
}

static FRAME void late_receiver(void) {
    late(0);
    if (rank == 0) MPI_Recv(large, LARGE, MPI_BYTE, other, 0, pair, IGNORE);
    else MPI_Send(large, LARGE, MPI_BYTE, other, 0, pair);
}

static FRAME void probe(void) {
    if (rank == 0) send_late(pair, other);
    if (rank == 1) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair, IGNORE);
    if (rank == 1) MPI_Recv(&value, 1, MPI_INT, other, 0, pair, IGNORE);
}

static FRAME void matched_probe(void) {
    MPI_Message message;
    MPI_Request request;
    if (rank == 0) send_late(pair, other);
    if (rank == 0) return;
    MPI_Mprobe(MPI_ANY_SOURCE, 0, pair, &message, IGNORE);
    MPI_Imrecv(&value, 1, MPI_INT, &message, &request);
    MPI_Wait(&request, IGNORE);
}

/* The wildcard receive is posted first and completed last. It takes the early message, so the second receive waits. */
static FRAME void wildcard(void) {
    MPI_Request request;
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, other, 0, pair);
    if (rank == 0) send_late(pair, other);
    if (rank == 0) return;
    MPI_Irecv(values, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, pair, &request);
    MPI_Recv(&value, 1, MPI_INT, other, 0, pair, IGNORE);
    MPI_Wait(&request, IGNORE);
}

static FRAME void persistent(void) {
    MPI_Request request;
    if (rank == 0) MPI_Send_init(&value, 1, MPI_INT, other, 0, pair, &request);
    else MPI_Recv_init(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, pair, &request);
    for (int round = 0; round < 2; round++) {
        if (rank == 0) work(UNIT / 2);
        MPI_Start(&request);
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&request);
}

static FRAME void cancelled(void) {
    MPI_Request request;
    if (rank == 0) send_late(pair, other);
    if (rank == 0) return;
    MPI_Irecv(values, 1, MPI_INT, other, 0, pair, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Irecv(values, 1, MPI_INT, other, 0, pair, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
    MPI_Recv(&value, 1, MPI_INT, other, 0, pair, IGNORE);
}

#if MPI_VERSION >= 4
/* Rank 0 starts the two operations in the opposite order to rank 1, and the broadcast a unit late. */
static FRAME void persistent_collectives(void) {
    MPI_Request requests[2];
    MPI_Bcast_init(&value, 1, MPI_INT, 1, pair, MPI_INFO_NULL, &requests[0]);
    MPI_Allreduce_init(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, pair, MPI_INFO_NULL, &requests[1]);
    MPI_Start(&requests[1 - rank]);
    late(0);
    MPI_Start(&requests[rank]);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Waitall(1, &requests[1], MPI_STATUSES_IGNORE);
    for (int made = 0; made < 2; made++) MPI_Request_free(&requests[made]);
}

/* The two pairs of requests match in the order in which they are made, although rank 0 starts them in the opposite
 * order. */
static FRAME void partitioned(void) {
    MPI_Request requests[2];
    for (size_t made = 0; made < 2; made++) {
        if (rank == 0) MPI_Psend_init(values + 2 * made, 2, 1, MPI_INT, other, 0, pair, MPI_INFO_NULL, requests + made);
        else MPI_Precv_init(values + 2 * made, 2, 1, MPI_INT, other, 0, pair, MPI_INFO_NULL, requests + made);
    }
    for (int turn = 0; turn < 2; turn++) MPI_Start(&requests[rank == 0 ? 1 - turn : turn]);
    if (rank == 0) {
        MPI_Pready_range(0, 1, requests[1]);
        MPI_Pready(0, requests[0]);
        work(UNIT);
        MPI_Pready(1, requests[0]);
    }
    MPI_Wait(&requests[0], IGNORE);
    MPI_Waitall(1, &requests[1], MPI_STATUSES_IGNORE);
    for (int made = 0; made < 2; made++) MPI_Request_free(&requests[made]);
}
#endif

/* The second duplicate gets the handle of the first, but must count as another communicator. */
static FRAME void duplicated(void) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_dup(pair, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_idup(pair, &copy, &request);
    MPI_Wait(&request, IGNORE);
    if (rank == 0) send_late(copy, other);
    else MPI_Recv(&value, 1, MPI_INT, other, 0, copy, IGNORE);
    MPI_Comm_free(&copy);
}

/* Plants waits on an intercommunicator. */
static FRAME void across(void) {
    MPI_Comm bridge;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, pair, other, 7, &bridge);
    if (rank == 0) send_late(bridge, 0);
    else MPI_Recv(&value, 1, MPI_INT, 0, 0, bridge, IGNORE);
    late(1);
    MPI_Allreduce(&value, values, 1, MPI_INT, MPI_SUM, bridge);
    MPI_Comm_free(&bridge);
}

static int send_on_delete(MPI_Comm comm, int key, void *attribute, void *state) {
    (void)comm, (void)key, (void)attribute, (void)state;
    return MPI_Send(&value, 1, MPI_INT, other, 0, pair);
}

/* The late send is made inside another MPI call, by a delete callback. */
static FRAME void from_callback(void) {
    MPI_Comm own;
    int key;
    if (rank == 1) MPI_Recv(&value, 1, MPI_INT, other, 0, pair, IGNORE);
    if (rank == 1) return;
    MPI_Comm_dup(MPI_COMM_SELF, &own);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_on_delete, &key, NULL);
    MPI_Comm_set_attr(own, key, NULL);
    work(UNIT);
    MPI_Comm_free(&own);
}

static void doze(int signal) {
    (void)signal;
    work(2 * UNIT - UNIT / 2);
}

/* Rank 0 enters the next call a unit before rank 1, which is waiting time. A signal handler then keeps it inside for a
 * unit after rank 1 has come, which is completion time. */
static inline void arrive_early_and_leave_late(void) {
    struct itimerval timer = {.it_value = {.tv_usec = UNIT / 2 * 1000L}};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = doze}, NULL);
    if (rank == 0) setitimer(ITIMER_REAL, &timer, NULL);
    late(1);
}

static FRAME void barrier(void) {
    arrive_early_and_leave_late();
    MPI_Barrier(pair);
}

static FRAME void allreduce(void) {
    arrive_early_and_leave_late();
    MPI_Allreduce(&value, values, 1, MPI_INT, MPI_SUM, pair);
}

static FRAME void broadcast(void) {
    late(0);
    MPI_Bcast(&value, 1, MPI_INT, 1, pair);
}

static FRAME void reduce(void) {
    late(0);
    MPI_Reduce(&value, values, 1, MPI_INT, MPI_SUM, 0, pair);
}

static FRAME void scan(void) {
    late(1);
    MPI_Scan(&value, values, 1, MPI_INT, MPI_SUM, pair);
}

static FRAME void alltoallv(void) {
    int counts[] = {1, 1}, places[] = {0, 1};
    late(0);
    MPI_Alltoallv(values, counts, places, MPI_INT, values + 2, counts, places, MPI_INT, pair);
}

static FRAME void nonblocking(void) {
    MPI_Request request;
    late(0);
    MPI_Iallreduce(&value, values, 1, MPI_INT, MPI_SUM, pair, &request);
    MPI_Wait(&request, IGNORE);
}

static FRAME void neighbours(void) {
    int size = 2, periodic = 0;
    MPI_Comm line;
    late(1);
    MPI_Cart_create(pair, 1, &size, &periodic, 0, &line);
    late(0);
    MPI_Neighbor_allgather(&value, 1, MPI_INT, values, 1, MPI_INT, line);
    MPI_Comm_free(&line);
}

static FRAME void window_life(void) {
    MPI_Win own;
    late(0);
    MPI_Win_create(values, sizeof values, 1, MPI_INFO_NULL, pair, &own);
    late(1);
    MPI_Win_free(&own);
}

static inline void put_between_pauses(int target, MPI_Win into) {
    work(UNIT);
    MPI_Put(&value, 1, MPI_INT, target, 0, 1, MPI_INT, into);
    work(UNIT);
}

static FRAME void fence(void) {
    MPI_Win own;
    MPI_Win_create(values, sizeof values, 1, MPI_INFO_NULL, pair, &own);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, own);
    if (rank == 0) put_between_pauses(other, own);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, own);
    MPI_Win_free(&own);
}

/* Only the counts of this scenario are checked, since three ranks that spin on two cores keep each other waiting for
 * whole time slices. */
static FRAME void fence_of_three(void) {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    if (rank == 0) MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
}

static inline void epoch(void) {
    if (rank == 0) MPI_Win_start(partner, 0, window);
    else MPI_Win_post(partner, 0, window);
}

static inline void end_epoch(void) {
    if (rank == 0) MPI_Win_complete(window);
    else MPI_Win_wait(window);
}

static FRAME void late_post(void) {
    late(1);
    epoch();
    if (rank == 0) MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    end_epoch();
}

static FRAME void early_wait(void) {
    epoch();
    if (rank == 0) put_between_pauses(1, window);
    end_epoch();
}

static inline void lock_and_put(int target) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Put(&value, 1, MPI_INT, target, 0, 1, MPI_INT, window);
    MPI_Win_flush(target, window);
}

/* Rank 0 holds a lock on rank 2 for a unit, while rank 1 waits for it. The target polls, so that it makes progress and
 * has no wait of its own. */
static FRAME void lock(void) {
    for (int step = 0, found; rank == 2 && step < UNIT + 100; step++) {
        for (int poll = 0; poll < 20; poll++) MPI_Iprobe(0, 9, MPI_COMM_WORLD, &found, IGNORE);
        work(1);
    }
    if (rank == 2) return;
    if (rank == 0) lock_and_put(2);
    MPI_Barrier(pair);
    late(0);
    if (rank == 1) lock_and_put(2);
    MPI_Win_unlock(2, window);
}

/* Rank 1 accesses the window of rank 0, which makes no MPI call for a unit. */
static FRAME void progress(void) {
    work(rank == 0 ? UNIT + 20 : 20);
    if (rank == 0) return;
    lock_and_put(0);
    MPI_Win_unlock(0, window);
}

/* Brings all ranks together between scenarios. It polls, so that the replay finds no wait here. */
static FRAME void synchronise(void) {
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done;) {
        for (int poll = 0; poll < 20 && !done; poll++) MPI_Test(&request, &done, IGNORE);
        if (!done && rank == 2) work(1);
    }
}

/* Runs the scenario `name` on the first `ranks` ranks, if the current argument names it. */
#define PLANT(name, ranks)                       \
    if (strcmp(argv[scenario], #name) == 0) {    \
        synchronise();                           \
        if (rank < (ranks)) name();              \
    }

int main(int argc, char **argv) {
    MPI_Group all;
    MPI_Init(&argc, &argv);
    rank = world_rank();
    int peer = (rank + 1) % 2;
    other = rank;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, &pair);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &peer, &partner);
    MPI_Win_create(large, LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int scenario = 1; scenario < argc; scenario++) {
        PLANT(late_sender, 2) PLANT(same_source, 2) PLANT(different_source, 3) PLANT(late_receiver, 2)
        PLANT(probe, 2) PLANT(matched_probe, 2) PLANT(wildcard, 2) PLANT(persistent, 2) PLANT(cancelled, 2)
        PLANT(duplicated, 2) PLANT(across, 2) PLANT(from_callback, 2)
#if MPI_VERSION >= 4
        PLANT(partitioned, 2) PLANT(persistent_collectives, 2)
#endif
        PLANT(barrier, 2) PLANT(allreduce, 2) PLANT(broadcast, 2) PLANT(reduce, 2) PLANT(scan, 2)
        PLANT(alltoallv, 2) PLANT(nonblocking, 2) PLANT(neighbours, 2)
        PLANT(window_life, 2) PLANT(fence, 2) PLANT(fence_of_three, 3) PLANT(late_post, 2) PLANT(early_wait, 2)
        PLANT(lock, 3) PLANT(progress, 2)
    }
    synchronise();
    MPI_Win_free(&window);
    synchronise();
    if (rank != 1) work(UNIT);
    MPI_Finalize();
    return 0;
}
