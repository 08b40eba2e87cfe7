/* A host that knows nothing of Tapegrad: it runs the main function of the plug-in that it is given. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    void *plug_in = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    int (*run)(void) = NULL;
    if (plug_in) *(void **)&run = dlsym(plug_in, "main");
    if (!run) {
        fprintf(stderr, "host: %s\n", argc == 2 ? dlerror() : "give one plug-in");
        return EXIT_FAILURE;
    }
    int status = run();
    return dlclose(plug_in) == 0 ? status : EXIT_FAILURE;
}
