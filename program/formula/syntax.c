/* Recursive descent. Each function gives the part that it has read, or NO_PART with the error set. */
#include "program/formula/syntax.h"

#include "runtime/platform/error.h"
#include "runtime/platform/text.h"

struct parser {
    const char *text, *next; /* the second is never at a space */
    struct syntax *syntax;
    char *words; /* that are still free */
    int depth;
};

enum level { EITHER, BOTH, COMPARISON, SUM, PRODUCT };

/* A sign comes before any that it starts with. */
static const struct infix {
    const char *sign, *op;
    enum level level;
} infixes[] = {{"||", "logical_or", EITHER},
               {"&&", "logical_and", BOTH},
               {"==", "equal", COMPARISON},
               {"!=", "not_equal", COMPARISON},
               {"<=", "less_equal", COMPARISON},
               {">=", "greater_equal", COMPARISON},
               {"<", "less", COMPARISON},
               {">", "greater", COMPARISON},
               {"+", "add", SUM},
               {"-", "sub", SUM},
               {"*", "mul", PRODUCT},
               {"/", "div", PRODUCT},
               {"@", "matmul", PRODUCT}};

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

const char *tgi_read_name(const char *text, char *name)
{
    for (const char *start = text; is_letter(*start);) {
        for (; text < start || is_letter(*text) || is_digit(*text); text++)
            if (after_spaces(text) == text) *name++ = *text;
        const char *joint = after_spaces(text);
        size_t length = *joint == '.' ? 1 : strncmp(joint, "->", 2) == 0 ? 2 : 0;
        start = length ? after_spaces(joint + length) : "";
    }
    *name = '\0';
    return text;
}

static inline int column_of(const struct parser *parser) { return (int)(parser->next - parser->text) + 1; }

static bool takes(struct parser *parser, const char *sign)
{
    if (strncmp(parser->next, sign, strlen(sign)) != 0) return false;
    parser->next = after_spaces(parser->next + strlen(sign));
    return true;
}

static int refuse(const char *problem)
{
    tg_fail(TG_ERROR_ARGUMENT, "%s", problem);
    return NO_PART;
}

static int add(struct parser *parser, enum part_kind kind, int column, const char *word, int first)
{
    parser->syntax->parts[parser->syntax->count] = (struct part){kind, column, first, NO_PART, word};
    return parser->syntax->count++;
}

static int add_operator(struct parser *parser, enum part_kind kind, int column, const char *op,
                        const int *operands, int count)
{
    for (int i = 0; i < count; i++) {
        if (operands[i] == NO_PART) return NO_PART;
        if (i > 0) parser->syntax->parts[operands[i - 1]].next = operands[i];
    }
    return add(parser, kind, column, op, *operands);
}

/* Keeps the word that has been written to the free room, and goes on at `rest`. */
static const char *keep_word(struct parser *parser, const char *rest)
{
    const char *word = parser->words;
    parser->words += strlen(word) + 1;
    parser->next = after_spaces(rest);
    return word;
}

static int read_choice(struct parser *parser);

/* "name =", if that is next; else NULL. */
static const char *read_label(struct parser *parser)
{
    const char *rest = after_spaces(tgi_read_name(parser->next, parser->words));
    return *parser->words && rest[0] == '=' && rest[1] != '=' ? keep_word(parser, rest + 1) : NULL;
}

/* What follows an opening parenthesis. One value in parentheses is itself, and no list. */
static int read_arguments(struct parser *parser, enum part_kind kind, int column, const char *function)
{
    struct part *parts = parser->syntax->parts;
    int first = NO_PART;
    for (int last = NO_PART; !takes(parser, ")");) {
        if (last != NO_PART && !takes(parser, ",")) return refuse("expected an operator or ')'");
        const char *label = function ? read_label(parser) : NULL;
        if (!label && last != NO_PART && parts[last].label)
            return refuse("expected an attribute, as name = value");
        int argument = read_choice(parser);
        if (argument == NO_PART) return NO_PART;
        parts[argument].label = label;
        *(last == NO_PART ? &first : &parts[last].next) = argument;
        last = argument;
    }
    return !function && first != NO_PART && parts[first].next == NO_PART
               ? first
               : add(parser, kind, column, function, first);
}

static int read_value(struct parser *parser)
{
    const char *start = parser->next;
    int column = column_of(parser);
    if (takes(parser, "(")) return read_arguments(parser, LIST_PART, column, NULL);
    if (is_digit(start[*start == '.'])) {
        char *rest = NULL;
        int number = add(parser, NUMBER_PART, column, NULL, NO_PART);
        struct part *part = &parser->syntax->parts[number];
        part->number = tgi_parse_double(start, &rest);
        part->is_integer = rest == start + strspn(start, "0123456789") && part->number <= INT32_MAX;
        parser->next = after_spaces(rest);
        return number;
    }
    if (*start == '"') {
        size_t length = strcspn(++start, "\"");
        if (!start[length]) return refuse("the text has no closing quote");
        memcpy(parser->words, start, length);
        parser->words[length] = '\0';
        return add(parser, TEXT_PART, column, keep_word(parser, start + length + 1), NO_PART);
    }
    if (!is_letter(*start))
        return refuse(*start == '*' && column > 1 && start[-1] == '*' ? "a power is written ^"
                                                                      : "expected a value");
    const char *name = keep_word(parser, tgi_read_name(start, parser->words));
    return takes(parser, "(") ? read_arguments(parser, CALL_PART, column, name)
                              : add(parser, NAME_PART, column, name, NO_PART);
}

static int nested(struct parser *parser, int (*read)(struct parser *parser))
{
    if (parser->depth == DEEPEST_NESTING) return refuse("it is nested more than 64 levels deep");
    parser->depth++;
    int part = read(parser);
    parser->depth--;
    return part;
}

static int read_factor(struct parser *parser)
{
    int column = column_of(parser);
    const char *prefix = takes(parser, "-") ? "neg" : takes(parser, "!") ? "logical_not" : NULL;
    if (prefix)
        return add_operator(parser, OPERATOR_PART, column, prefix, (int[]){nested(parser, read_factor)}, 1);
    int base = read_value(parser);
    for (column = column_of(parser); base != NO_PART && takes(parser, "["); column = column_of(parser)) {
        base = add_operator(parser, INDEX_PART, column, NULL, (int[]){base, read_choice(parser)}, 2);
        if (base != NO_PART && !takes(parser, "]")) return refuse("expected an operator or ']'");
    }
    if (base == NO_PART || !takes(parser, "^")) return base;
    return add_operator(parser, OPERATOR_PART, column, "pow", (int[]){base, nested(parser, read_factor)}, 2);
}

static const struct infix *next_infix(const struct parser *parser)
{
    for (const struct infix *infix = infixes; infix < infixes + COUNT(infixes); infix++)
        if (strncmp(parser->next, infix->sign, strlen(infix->sign)) == 0) return infix;
    return NULL;
}

/* Goes on while the operators are at least that tight. */
static int read_infixes(struct parser *parser, unsigned level)
{
    int left = read_factor(parser);
    bool has_compared = false;
    for (const struct infix *infix = NULL;
         left != NO_PART && (infix = next_infix(parser)) && infix->level >= level;) {
        if (infix->level == COMPARISON && has_compared)
            return refuse("comparisons do not chain; join them with &&");
        has_compared = infix->level == COMPARISON;
        int column = column_of(parser);
        takes(parser, infix->sign);
        left = add_operator(parser, OPERATOR_PART, column, infix->op,
                            (int[]){left, read_infixes(parser, infix->level + 1)}, 2);
    }
    return left;
}

static int read_whole(struct parser *parser)
{
    int condition = read_infixes(parser, EITHER), column = column_of(parser);
    if (condition == NO_PART || !takes(parser, "?")) return condition;
    int chosen = read_choice(parser);
    if (chosen == NO_PART) return NO_PART;
    if (!takes(parser, ":")) return refuse("expected an operator or ':'");
    return add_operator(parser, OPERATOR_PART, column, "where", (int[]){condition, chosen, read_choice(parser)},
                        3);
}

static int read_choice(struct parser *parser) { return nested(parser, read_whole); }

tg_status tgi_parse_formula(const char *text, struct syntax *syntax, int *column)
{
    struct parser parser = {text, after_spaces(text), syntax, syntax->words};
    syntax->count = 0;
    int whole = read_whole(&parser);
    if (whole != NO_PART && *parser.next) whole = refuse("expected an operator");
    if (whole != NO_PART) return TG_OK;
    *column = column_of(&parser);
    return TG_ERROR_ARGUMENT;
}
