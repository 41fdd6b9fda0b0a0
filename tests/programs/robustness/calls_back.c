/* A library whose constructor calls back into transparency.c, so that the program runs with the loader's lock held. */
void while_loading(void);

__attribute__((constructor)) static void on_load(void) { while_loading(); }
