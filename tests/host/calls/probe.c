#include "tests/host/calls/probe.h"

#include <string.h>

#include "tests/helpers/allocator.h"

static enum fault fault;
static int problem_count, handler_calls;

static const char *probed[1024];
static int probed_count;

static struct {
    const char *function, *op;
    int attempt; /* 0 is the valid call, and n has the nth fault */
    bool has_more;
    int ways_seen; /* of spoiling an argument, in this attempt */
    const char *cause;
    int preparing;
    long blocks_before;
    size_t tensors_before;
    struct {
        void *object;
        void (*free)(void *object);
    } owned[16];
    int owned_count;
} now;

static void count_call(tg_status status, const char *message, void *context)
{
    (void)status;
    (void)message;
    (void)context;
    handler_calls++;
}

static void listen_for_errors(void)
{
    handler_calls = 0;
    tg_set_error_handler(count_call, NULL);
}

int probe(void (*calls)(void), enum fault chosen)
{
    fault = chosen;
    problem_count = 0;
    use_counting_allocator();
    /* A thread keeps the arrays of its first scope and tape, which would count as a leak. */
    tg_tape_begin();
    tg_neg(tg_scalar(1));
    tg_scope_end(); /* the fixture's, so that there can be an end too many */
    listen_for_errors();
    calls();
    tg_scope_begin();
    return problem_count;
}

bool was_probed(const char *function)
{
    for (int i = 0; i < probed_count; i++)
        if (strcmp(probed[i], function) == 0) return true;
    return false;
}

static void expect(bool holds, const char *problem)
{
    if (holds) return;
    problem_count++;
    fprintf(stderr, "%s, attempt %d (%s): %s: \"%s\"\n", now.function, now.attempt,
            now.cause ? now.cause : "valid", problem, tg_error_message());
}

void begin_probe(const char *function, const char *op)
{
    ck_assert_int_lt(probed_count, COUNT(probed));
    probed[probed_count++] = now.function = function;
    now.op = op;
    now.attempt = -1;
    now.cause = NULL;
    now.has_more = true;
}

/* Arguments are made before the call, so the count starts again after each. */
static void count_allocations_from_here(void)
{
    if (fault == NO_MEMORY && now.attempt > 0) refuse_allocation_after(now.attempt - 1);
}

bool next_attempt(void)
{
    if (!now.has_more) return false;
    now.attempt++;
    now.ways_seen = 0;
    now.cause = NULL;
    now.blocks_before = blocks_alive();
    now.tensors_before = tg_live_tensors();
    tg_scope_begin();
    tg_tape_begin();
    count_allocations_from_here();
    return true;
}

bool is_spoiled(const char *cause)
{
    if (fault != BAD_ARGUMENTS || now.preparing || ++now.ways_seen != now.attempt) return false;
    now.cause = cause;
    return true;
}

void begin_preparing(void)
{
    now.preparing++;
    stop_refusing();
}

void *end_preparing(void *argument)
{
    ck_assert_msg(argument && tg_error() == TG_OK, "preparing for %s: %s", now.function, tg_error_message());
    if (--now.preparing == 0) count_allocations_from_here();
    return argument;
}

void *own(void *object, void (*free)(void *object))
{
    ck_assert_int_lt(now.owned_count, COUNT(now.owned));
    now.owned[now.owned_count].object = object;
    now.owned[now.owned_count++].free = free;
    return object;
}

static bool error_names_function(void)
{
    char name[64];
    snprintf(name, sizeof name, "%s", now.function + strlen("tg_"));
    char *suffix = strstr(name, "_with");
    if (suffix) *suffix = '\0';
    return strstr(tg_error_message(), name) || (now.op && strstr(tg_error_message(), now.op));
}

static void judge(bool has_failed)
{
    if (!now.cause) {
        expect(!has_failed && tg_error() == TG_OK, "it failed");
    } else if (!has_failed || tg_error() == TG_OK) {
        expect(false, "it did not both fail and set the error");
    } else if (fault == NO_MEMORY && now.attempt > 0) {
        expect(tg_error() == TG_ERROR_MEMORY, "the error is not TG_ERROR_MEMORY");
    } else {
        expect(error_names_function(), "the error does not name the function");
        expect(strstr(tg_error_message(), now.cause), "the error does not name the cause");
    }
    expect(handler_calls <= 1, "it called the error handler more than once");
    expect(handler_calls > 0 || !now.cause, "it did not call the error handler");
    tg_error_clear();
    listen_for_errors();
}

void judge_attempt(bool has_failed)
{
    if (fault == NO_MEMORY && now.attempt > 0 && stop_refusing()) now.cause = "out of memory";
    judge(has_failed);
    while (now.owned_count > 0) {
        now.owned_count--;
        now.owned[now.owned_count].free(now.owned[now.owned_count].object);
    }
    tg_scope_end();
    expect(tg_live_tensors() == now.tensors_before, "it left a tensor alive");
    /* A success may keep memory, as a registration does. */
    expect(!now.cause || blocks_alive() <= now.blocks_before, "it left a block alive");
    now.has_more = fault == NO_MEMORY ? now.attempt == 0 || now.cause : now.attempt < now.ways_seen;
}

void judge_once(const char *function, const char *cause)
{
    begin_probe(function, NULL);
    now.cause = cause;
    judge(tg_error() != TG_OK);
}
