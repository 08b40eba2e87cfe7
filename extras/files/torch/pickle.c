/* The opcodes of protocols 1 to 5 that Python writes for plain data and for calls. */
#include "extras/files/torch/pickle.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/memory/memory.h"

/* clang-format off */
enum opcode {
    MARK = '(', STOP = '.', NONE = 'N', BININT = 'J', BININT1 = 'K', BININT2 = 'M', BINFLOAT = 'G',
    BINSTRING = 'T', SHORT_BINSTRING = 'U', BINUNICODE = 'X', BINBYTES = 'B', SHORT_BINBYTES = 'C',
    EMPTY_TUPLE = ')', EMPTY_LIST = ']', EMPTY_DICT = '}', TUPLE = 't', APPEND = 'a', APPENDS = 'e',
    SETITEM = 's', SETITEMS = 'u', BINGET = 'h', LONG_BINGET = 'j', BINPUT = 'q', LONG_BINPUT = 'r',
    INT = 'I', LONG = 'L', POP = '0', POP_MARK = '1', GLOBAL = 'c', REDUCE = 'R', BUILD = 'b', BINPERSID = 'Q',
    PROTO = 0x80, NEWOBJ, TUPLE1 = 0x85, TUPLE2, TUPLE3, NEWTRUE, NEWFALSE, LONG1, LONG4, SHORT_BINUNICODE,
    BINUNICODE8, BINBYTES8, EMPTY_SET, ADDITEMS, FROZENSET, NEWOBJ_EX, STACK_GLOBAL, MEMOIZE, FRAME, BYTEARRAY8
};

/* The width of the number that follows an opcode. */
static const uint8_t operand_bytes[256] = {
    [BININT1] = 1, [SHORT_BINSTRING] = 1, [SHORT_BINBYTES] = 1, [SHORT_BINUNICODE] = 1, [LONG1] = 1,
    [BINGET] = 1, [BINPUT] = 1, [PROTO] = 1, [BININT2] = 2, [BININT] = 4, [BINSTRING] = 4, [BINUNICODE] = 4,
    [BINBYTES] = 4, [LONG_BINGET] = 4, [LONG_BINPUT] = 4, [LONG4] = 4, [BINFLOAT] = 8, [FRAME] = 8,
    [BINUNICODE8] = 8, [BINBYTES8] = 8, [BYTEARRAY8] = 8
};
/* clang-format on */

struct list {
    uint32_t *at;
    size_t count, capacity;
};

/* Its steps return false for a damaged pickle, and for want of memory. */
struct machine {
    struct pickle *pickle;
    const char *who, *at, *end;
    struct list stack, marks, memo;
    bool lacks_memory, is_cut;
};

/* The array with room for one more, or as it was. */
static void *with_room(struct machine *machine, void *array, size_t count, size_t *capacity, size_t size)
{
    void *grown = count < *capacity ? array : tgi_grow(array, capacity, count + 1, size, machine->who);
    machine->lacks_memory = !grown;
    return grown ? grown : array;
}

static bool push(struct machine *machine, struct list *list, size_t number)
{
    list->at = with_room(machine, list->at, list->count, &list->capacity, sizeof *list->at);
    if (machine->lacks_memory) return false;
    list->at[list->count++] = (uint32_t)number;
    return true;
}

static bool add_object(struct machine *machine, struct pickled object)
{
    struct pickle *pickle = machine->pickle;
    pickle->objects =
        with_room(machine, pickle->objects, pickle->object_count, &pickle->object_capacity, sizeof object);
    if (machine->lacks_memory) return false;
    pickle->objects[pickle->object_count++] = object;
    return true;
}

static bool add_link(struct machine *machine, struct pickled *holder, uint32_t object)
{
    struct pickle *pickle = machine->pickle;
    pickle->links =
        with_room(machine, pickle->links, pickle->link_count, &pickle->link_capacity, sizeof *pickle->links);
    if (machine->lacks_memory) return false;
    uint32_t link = (uint32_t)pickle->link_count++;
    pickle->links[link] = (struct link){object};
    *(holder->last ? &pickle->links[holder->last].next : &holder->first) = link;
    holder->last = link;
    return true;
}

static bool push_new(struct machine *machine, struct pickled object)
{
    return add_object(machine, object) && push(machine, &machine->stack, machine->pickle->object_count - 1);
}

/* Moves the top of the stack into the holder. */
static bool pop_into(struct machine *machine, struct pickled *holder, size_t count)
{
    struct list *stack = &machine->stack;
    if (count > stack->count) return false;
    stack->count -= count;
    for (size_t i = 0; i < count; i++)
        if (!add_link(machine, holder, stack->at[stack->count + i])) return false;
    return true;
}

static bool collect(struct machine *machine, enum pickled_kind kind, size_t count)
{
    struct pickled holder = {kind};
    return pop_into(machine, &holder, count) && push_new(machine, holder);
}

static struct pickled *object_below(const struct machine *machine, size_t count)
{
    const struct list *stack = &machine->stack;
    return count < stack->count ? &machine->pickle->objects[stack->at[stack->count - count - 1]] : NULL;
}

static bool extend(struct machine *machine, enum pickled_kind kind, size_t count)
{
    struct pickled *holder = object_below(machine, count);
    if (holder && (holder->kind == PICKLED_CALL || holder->kind == PICKLED_INSTANCE))
        *holder = (struct pickled){kind};
    return holder && holder->kind == kind && pop_into(machine, holder, count);
}

static bool drop(struct machine *machine, size_t count)
{
    if (count > machine->stack.count) return false;
    machine->stack.count -= count;
    return true;
}

/* An object's attributes are of no use. */
static bool drop_attributes(struct machine *machine)
{
    struct pickled *object = object_below(machine, 1);
    if (object && object->kind == PICKLED_INSTANCE) object->kind = PICKLED_CALL;
    return object && drop(machine, 1);
}

/* How many objects lie above the last mark, which is removed; more than there are if there is none. */
static size_t pop_mark(struct machine *machine)
{
    return machine->marks.count ? machine->stack.count - machine->marks.at[--machine->marks.count] : SIZE_MAX;
}

static bool has_bytes(struct machine *machine, uint64_t size)
{
    machine->is_cut = size > (size_t)(machine->end - machine->at);
    return !machine->is_cut;
}

static bool push_bytes(struct machine *machine, enum pickled_kind kind, uint64_t size)
{
    if (!has_bytes(machine, size) || (kind == PICKLED_TEXT && size > INT32_MAX)) return false;
    struct pickled object = {kind, (uint32_t)size, .text = machine->at};
    if (kind == PICKLED_INTEGER) {
        object.integer = size > 0 && (machine->at[size - 1] & 0x80) ? -1 : 0;
        memcpy(&object.integer, machine->at, size);
    }
    machine->at += size;
    return push_new(machine, object);
}

static bool push_line(struct machine *machine)
{
    const char *end = memchr(machine->at, '\n', (size_t)(machine->end - machine->at));
    machine->is_cut = !end;
    if (!end || !push_bytes(machine, PICKLED_TEXT, (size_t)(end - machine->at))) return false;
    machine->at++;
    return true;
}

/* Protocol 1 spells bools, as 00 and 01, and large integers. */
static bool push_decimal(struct machine *machine, bool is_bool)
{
    if (!push_line(machine)) return false;
    struct pickled *number = object_below(machine, 0);
    errno = 0;
    int64_t integer = strtoll(number->text, NULL, 10);
    *number = (struct pickled){is_bool ? PICKLED_BOOL : PICKLED_INTEGER, .integer = integer};
    if (errno) number->kind = PICKLED_BYTES;
    return true;
}

/* Python numbers its memo in order, from 0 or from 1. */
static bool remember(struct machine *machine, size_t place)
{
    struct list *memo = &machine->memo;
    if (machine->stack.count == 0 || place > memo->count + 1) return false;
    while (memo->count <= place)
        if (!push(machine, memo, 0)) return false;
    memo->at[place] = machine->stack.at[machine->stack.count - 1];
    return true;
}

static bool step(struct machine *machine, uint8_t opcode, uint64_t operand)
{
    switch (opcode) {
    case PROTO:
    case FRAME: return true;
    case MARK: return push(machine, &machine->marks, machine->stack.count);
    case NONE: return collect(machine, PICKLED_NONE, 0);
    case NEWTRUE:
    case NEWFALSE: return push_new(machine, (struct pickled){PICKLED_BOOL, .integer = opcode == NEWTRUE});
    case BININT:
    case BININT1:
    case BININT2: return push_new(machine, (struct pickled){PICKLED_INTEGER, .integer = (int32_t)operand});
    case BINFLOAT:
        return push_new(machine,
                        (struct pickled){PICKLED_FLOAT, .integer = (int64_t)__builtin_bswap64(operand)});
    case INT:
    case LONG: return push_decimal(machine, opcode == INT && *machine->at == '0');
    case LONG1:
    case LONG4:
        return push_bytes(machine, operand <= sizeof(int64_t) ? PICKLED_INTEGER : PICKLED_BYTES, operand);
    case BINSTRING:
    case SHORT_BINSTRING:
    case BINUNICODE:
    case BINUNICODE8:
    case SHORT_BINUNICODE: return push_bytes(machine, PICKLED_TEXT, operand);
    case BINBYTES:
    case BINBYTES8:
    case BYTEARRAY8:
    case SHORT_BINBYTES: return push_bytes(machine, PICKLED_BYTES, operand);
    case EMPTY_TUPLE:
    case EMPTY_LIST:
    case EMPTY_SET: return collect(machine, PICKLED_SEQUENCE, 0);
    case EMPTY_DICT: return collect(machine, PICKLED_DICT, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: return collect(machine, PICKLED_SEQUENCE, (size_t)opcode - TUPLE1 + 1);
    case TUPLE:
    case FROZENSET: return collect(machine, PICKLED_SEQUENCE, pop_mark(machine));
    case APPEND: return extend(machine, PICKLED_SEQUENCE, 1);
    case APPENDS:
    case ADDITEMS: return extend(machine, PICKLED_SEQUENCE, pop_mark(machine));
    case SETITEM: return extend(machine, PICKLED_DICT, 2);
    case SETITEMS: return extend(machine, PICKLED_DICT, pop_mark(machine));
    case POP: return drop(machine, 1);
    case POP_MARK: return drop(machine, pop_mark(machine));
    case BINPUT:
    case LONG_BINPUT: return remember(machine, operand);
    case MEMOIZE: return remember(machine, machine->memo.count);
    case BINGET:
    case LONG_BINGET:
        return operand < machine->memo.count && push(machine, &machine->stack, machine->memo.at[operand]);
    case GLOBAL:
        if (!push_line(machine)) return false;
        return push_line(machine) && collect(machine, PICKLED_GLOBAL, 2);
    case STACK_GLOBAL: return collect(machine, PICKLED_GLOBAL, 2);
    case REDUCE: return collect(machine, PICKLED_CALL, 2);
    case NEWOBJ: return collect(machine, PICKLED_INSTANCE, 2);
    case NEWOBJ_EX: return collect(machine, PICKLED_CALL, 3);
    case BINPERSID: return collect(machine, PICKLED_PERSISTENT, 1);
    case BUILD: return drop_attributes(machine);
    default: return false;
    }
}

/* Memory grows with the steps, and not with the bytes of a text or of a NumPy array. */
static bool run(struct machine *machine, size_t steps)
{
    if (!machine->pickle->objects &&
        !(add_object(machine, (struct pickled){0}) && add_link(machine, &(struct pickled){0}, 0)))
        return false;
    while (steps-- > 0 && has_bytes(machine, 1)) {
        uint8_t opcode = (uint8_t)*machine->at++;
        if (opcode == STOP) return machine->stack.count == 1;
        if (!has_bytes(machine, operand_bytes[opcode])) return false;
        uint64_t operand = 0;
        memcpy(&operand, machine->at, operand_bytes[opcode]);
        machine->at += operand_bytes[opcode];
        if (!step(machine, opcode, operand)) return false;
    }
    return false;
}

tg_status tgi_read_pickle(const struct source *source, struct pickle *pickle, const char **at, const char *end,
                          uint32_t *result, bool *is_cut)
{
    enum { MOST_STEPS = 1 << 28 }; /* five such pickles leave an index within 32 bits */
    struct machine machine = {pickle, source->who, *at, end};
    size_t steps = source->limits.max_header_bytes;
    bool is_read = run(&machine, steps < MOST_STEPS ? steps : MOST_STEPS);
    if (is_cut) *is_cut = machine.is_cut;
    if (is_read) *result = machine.stack.at[0];
    size_t taken = (size_t)(machine.at - *at);
    *at = machine.at;
    tgi_free(machine.stack.at);
    tgi_free(machine.marks.at);
    tgi_free(machine.memo.at);
    if (is_read || (is_cut && *is_cut)) return TG_OK;
    if (machine.lacks_memory) return TG_ERROR_MEMORY;
    return tgi_fail_format(
        source, "the pickle is damaged at its byte %zu, or longer than max_header_bytes of tg_file_limits",
        taken);
}

void tgi_free_pickle(struct pickle *pickle)
{
    tgi_free(pickle->objects);
    tgi_free(pickle->links);
}
