/* Another OMPT tool, which only says that it was started. A runtime takes just one tool, so popmeter must give way and
 * say that OpenMP was not measured. */
#include <stdio.h>

static int initialize(void) { return puts("the other tool started") > 0; }
static void finalize(void) {}

void *ompt_start_tool(void) {
    static struct {
        int (*initialize)(void);
        void (*finalize)(void);
        void *data;
    } result = {initialize, finalize, NULL};
    return &result;
}
