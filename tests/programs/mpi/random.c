/* Runs a random but valid MPI + OpenMP program for each seed from FIRST to END - 1: random FIRST END [multiple]. It
 * shows that popmeter changes no result and counts exactly, in combinations that no one has thought of.
 *
 * All ranks take the same steps in the same order, and no step waits for a later one, so nothing can deadlock. Each
 * rank writes what popmeter must count to expected.<rank>, and a checksum of each seed's results to results.<rank>. */
#include <omp.h>

#include "random_collectives.h"
#include "random_messages.h"

enum { STEPS = 40, GROUPS = 5, MAX_THREADS = 3 };

/* The communicators that steps choose from. The first is MPI_COMM_WORLD; a rank may be no member of the others. */
static Group groups[GROUPS];
static Collective under_way = {.request = MPI_REQUEST_NULL};
static int is_multiple;

/* Returns the first tag of a range that belongs to one thread in one step. */
static int first_tag(int step, int thread) { return (step * MAX_THREADS + thread) * TAGS; }

static void release(Group *group) {
    if (group->size > 0) CALL(MPI_Comm_free, &group->comm);
    *group = group_of(MPI_COMM_NULL);
}

/* Makes a communicator from `parent` in one of five ways. Ranks that are left out get MPI_COMM_NULL. */
static MPI_Comm derive(Dice *dice, Group parent, int tag) {
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Request request;
    MPI_Group whole, part;
    int colours[MAX_RANKS] = {0}, keys[MAX_RANKS] = {0}, members[MAX_RANKS], count = 0;
    for (int i = 0; i < parent.size; i++) {
        colours[i] = roll(dice, 8) == 0 ? MPI_UNDEFINED : roll(dice, 4) == 0;
        keys[i] = roll(dice, 3);
        if (colours[i] == 0) members[count++] = i;
    }
    const int kind = roll(dice, 5);
    if (kind == 0) CALL(MPI_Comm_dup, parent.comm, &made);
    if (kind == 1) CALL(MPI_Comm_idup, parent.comm, &made, &request), CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
    if (kind == 2) CALL(MPI_Comm_split, parent.comm, colours[parent.rank], keys[parent.rank], &made);
    if (kind < 3 || count == 0) return made;
    MPI_Comm_group(parent.comm, &whole), MPI_Group_incl(whole, count, members, &part);
    if (kind == 3) CALL(MPI_Comm_create, parent.comm, part, &made);
    else if (colours[parent.rank] == 0) CALL(MPI_Comm_create_group, parent.comm, part, tag, &made);
    MPI_Group_free(&part), MPI_Group_free(&whole);
    return made;
}

/* Replaces one of the communicators with a new one. */
static FRAME void regroup(Dice *dice, Group parent, int tag) {
    Group *replaced = &groups[1 + roll(dice, GROUPS - 1)];
    finish(&under_way);
    const Group made = group_of(parent.size > 0 ? derive(dice, parent, tag) : MPI_COMM_NULL);
    release(replaced);
    *replaced = made;
}

/* Takes one random step of communication, if this rank is a member of the group. */
static FRAME void communicate(Dice *dice, Group group, int step) {
    if (group.size == 0) return;
    const int kind = roll(dice, 20), tag = first_tag(step, 0);
    if (kind < 7) return messages(dice, group, tag);
    if (kind < 9) return shift(dice, group, tag);
    if (kind < 16) return finish(&under_way), collective(dice, group, &under_way);
    if (kind == 16) return funnel(dice, group);
    if (kind == 17) return neighbours(dice, group);
    if (kind == 18) return between_groups(dice, group, tag);
    /* In Open MPI 4, windows that disjoint groups make at once can get the same memory. */
    if (group.size == groups[0].size) one_sided(dice, group);
}

/* Runs a parallel region with a random mix of loops, critical sections, tasks and MPI calls. */
static FRAME void in_threads(Dice *dice, Group group, int step) {
    const int rounds = 1 + roll(dice, 4);
    const Dice shared = fork_dice(dice);
    int total = 0;
#pragma omp parallel num_threads(1 + roll(dice, MAX_THREADS))
    {
        Dice same = shared;
        visit("parallel");
        for (int round = 0; round < rounds; round++) {
            const int kind = roll(&same, 5), count = roll(&same, 6);
            Dice own = fork_dice(&same);
            if (kind == 0) {
#pragma omp for schedule(dynamic) reduction(+ : total)
                for (int i = 0; i < 10 * count; i++) total += i;
            } else if (kind == 1) {
#pragma omp critical
                total += count + omp_get_thread_num();
                visit("critical");
            } else if (kind == 2) {
                for (int i = 0; i < count; i++) {
#pragma omp task
                    visit("task"), absorb(&i, 1);
                }
            } else if (kind == 3 && is_multiple && group.size > 0) {
                own.state += 1000U * (uint64_t)omp_get_thread_num();
                messages(&own, group, first_tag(step + round, omp_get_thread_num()));
            } else {
#pragma omp master
                communicate(&own, group, step + round);
            }
#pragma omp barrier
        }
    }
    absorb(&total, 1);
}

static FRAME void play(uint64_t seed) {
    Dice dice = {scramble(seed)};
    for (int step = 0; step < STEPS; step++) {
        Dice own = fork_dice(&dice);
        const int kind = roll(&own, 10), chosen = roll(&own, 2 * GROUPS);
        const Group group = groups[chosen < GROUPS ? chosen : 0];
        /* Step numbers go up by four, since a parallel region takes up to four steps of its own. */
        if (kind < 2) regroup(&own, group, first_tag(4 * step, 0));
        else if (kind < 4) in_threads(&own, group, 4 * step);
        else communicate(&own, group, 4 * step);
    }
    finish(&under_way);
    for (int i = 1; i < GROUPS; i++) release(&groups[i]);
    /* The barrier keeps the messages of two seeds apart, as they use the same tags. */
    CALL(MPI_Barrier, MPI_COMM_WORLD), exchanged(0, 0);
}

/* Opens a file for writing, with the last character of `name` replaced by this process's rank. */
static FILE *open_own(char *name) {
    name[strlen(name) - 1] = (char)('0' + groups[0].rank);
    FILE *file = fopen(name, "w");
    REQUIRE(file != NULL);
    return file;
}

int main(int argc, char **argv) {
    static char buffer[1 << 20];
    int provided, size;
    void *detached;
    REQUIRE(argc >= 3);
    is_multiple = argc > 3;
    MPI_Init_thread(&argc, &argv, is_multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &provided);
    for (int i = 0; i < GROUPS; i++) groups[i] = group_of(i == 0 ? MPI_COMM_WORLD : MPI_COMM_NULL);
    REQUIRE(groups[0].size <= MAX_RANKS && (!is_multiple || provided == MPI_THREAD_MULTIPLE));
    tally = open_own((char[]){"expected.0"});
    FILE *results = open_own((char[]){"results.0"});
    omp_set_dynamic(0);
    MPI_Buffer_attach(buffer, sizeof buffer);
    for (long seed = strtol(argv[1], NULL, 10); seed < strtol(argv[2], NULL, 10); seed++) {
        result = 0;
        play(seed);
        REQUIRE(fprintf(results, "seed %ld: %lx\n", seed, (unsigned long)result) > 0 && fflush(results) == 0);
    }
    CALL(MPI_Buffer_detach, &detached, &size);
    REQUIRE(fclose(tally) == 0 && fclose(results) == 0);
    return MPI_Finalize();
}
