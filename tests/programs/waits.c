/* A library whose constructor calls back into the program. */
void while_loading(void);

__attribute__((constructor)) static void on_load(void) { while_loading(); }
