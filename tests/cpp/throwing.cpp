#include "tests/cpp/throwing.h"

namespace
{
struct Thrown {
};
} // namespace

void throw_exception() { throw Thrown(); }

bool is_left_by_exception(void (*f)(void *context), void *context)
{
    try {
        f(context);
    } catch (const Thrown &) {
        return true;
    }
    return false;
}
