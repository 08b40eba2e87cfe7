/* Prints the targets that this CPU has, so that the tests can be run on each. */
#include <tapegrad.h>

int main(void)
{
    for (int i = 0; tg_target_name(i); i++) puts(tg_target_name(i));
    return 0;
}
