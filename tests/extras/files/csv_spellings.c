/* CSV files that tg_load must read alike, or refuse, with no options. */
#include <math.h>
#include <stdlib.h>

#include "tests/extras/files/scratch.h"

/* Each holds the same two rows. */
static const struct {
    const char *text, *names;
} tables[] = {
    {"1.5,-2,1000\n0.25,4,5\n", "1|2|3"},
    {"a,b,c\r\n1.5,-2,1000\r\n0.25,4,5", "a|b|c"},
    {"\xEF\xBB\xBFx,b,c\r1.5,-2,1000\r0.25,4,5\r", "x|b|c"},
    {"\xEF\xBB\xBF"
     "1.5,-2,1000\n0.25,4,5\n",
     "1|2|3"},
    {"a;b;c\n1,5;-2;1000\n0,25;4;5\n", "a|b|c"},
    {"1,5;-2;1.000\n,25;4;5\n", "1|2|3"},
    {"a b\tc, d\te\n1,5\t-2\t1 000\n0,25\t4\t5\n", "a b|c, d|e"},
    {"a|b|c\n1.5|-2|1'000\n.25|4|5\n", "a|b|c"},
    {"  a    b   c \n 1.5  -2\t1000\n0.25   4   5  \n", "a|b|c"},
    {"1,5 -2 1000\n0,25 4 5\n", "1|2|3"},
    {"\"a b\" \"c\" d\n1.5 -2 1000\n0.25 4 5\n", "a b|c|d"},
    {"a , b , c\n1.5, -2, 1000\n0.25, 4, 5\n", "a|b|c"},
    {"\"a \"\"x\"\"\",\"b\n,\", \"c\" \n\"1.5\",\"-2\",\"1,000\"\n\"0.25\",\" 4 \",\"5\"", "a \"x\"|b\n,|c"},
    {"a,b,c\n\"1,5\",-2,1000\n\"0,25\",4,5\n", "a|b|c"},
    {"a;b;c\n+15E-1;\u22122;1\u00A0000\n2,5e-01;4,0;5\n", "a|b|c"},
    {"a,b,c\n1.50000000000000000000,(2),1e3\n0.25,4.,005\n", "a|b|c"},
    {"gr\xF6\xDF,b,c\n1.5,2-,1000\n0.25,4,5\n", "gr\xF6\xDF|b|c"},
    {"\n\na,b,c\n\n1.5,-2,1000\n  \n,,\n0.25,4,5\n,,\n\n", "a|b|c"},
    {"a,b,c,\n1.5,-2,1000,\n0.25,4,5,\n", "a|b|c"},
    {"1.5;-2;1000;\n0.25;4;5;\n", "1|2|3"},
    {",,,\n,a,b,c\n,1.5,-2,1000\n,0.25,4,5\n", "a|b|c"},
    {",b,c\n1.5,-2,1000\n0.25,4,5\n", "|b|c"},
    {"Report 2024\n1.5,-2,1000\n0.25,4,5\n", "1|2|3"},
    {"Report,,\n,,\nExported,2024,\na,b,c\n1.5,-2,1000\n0.25,4,5\n", "a|b|c"},
    {"\"Iris\" data, May 5, 2024\nrate,100\na,b,c\n1.5,-2,1000\n0.25,4,5\n", "a|b|c"},
    {"Sales; north, south\n\na;b;c\n1,5;-2;1000\n0,25;4;5\n", "a|b|c"},
    {"My own data\n\na b c\n1.5 -2 1000\n0.25 4 5\n", "a|b|c"},
    {"My data\n\n1.5 -2 1000\n0.25 4 5\n", "1|2|3"},
    {"Report;;\n1.5;-2;1000;\n0.25;4;5;\n", "1|2|3"},
    {"Results of run number 7\n1.5 -2 1000\n0.25 4 5\n", "1|2|3"},
    {"# 2 rows, 3, \"open\n#note\n#\na,b,c\n# cm,cm,g\n1.5,-2,1000\n0.25,4,5\n", "a|b|c"},
    {"# by savetxt\n# a b c\n1.5 -2 1000\n0.25 4 5\n", "a|b|c"},
    {"# 7,8,9\n1.5,-2,1000\n0.25,4,5\n", "1|2|3"},
    {"#,1x1,Id\n1.5,-2,1000\n0.25,4,5\n", "#|1x1|Id"},
    {"sep=;\na;b;c\n1,5;-2;1000\n0,25;4;5\n", "a|b|c"},
};

START_TEST(reads_the_same_table)
{
    tg_table table = {0};
    ASSERT_OK(tg_load_csv(text_file(tables[_i].text), NULL, &table));
    ASSERT_SHAPE(table.values, TG_FLOAT32, TG_DIMS(2, 3));
    ASSERT_EXACTLY(table.values, 1.5, -2, 1000, 0.25, 4, 5);
    assert_strings(table.column_names, tables[_i].names);
    ASSERT_COPY(tg_load(text_file(tables[_i].text)), table.values);
}
END_TEST

static const struct {
    struct bytes content;
    int columns;
    double first, second;
} pairs[] = {
    {BYTES("1,5"), 2, 1, 5},
    {BYTES("1.5\n2\n"), 1, 1.5, 2},
    {BYTES("Report\n\"\"\nmass\n1.5\n2\n"), 1, 1.5, 2},
    {BYTES("net mass\n1.5\n2\n"), 1, 1.5, 2},
    {BYTES("Report\n\nmass\n1,5\n2\n"), 1, 1.5, 2},
    {BYTES("\"1,5\"\n\"2,25\"\n"), 1, 1.5, 2.25},
    {BYTES("1.125\t2.375\n"), 2, 1.125, 2.375},
    {BYTES("1,5 200,5\n"), 2, 1.5, 200.5},
    {BYTES("0,125;2,375\n"), 2, 0.125, 2.375},
    {BYTES("1.234.567;2\n"), 2, 1234567, 2},
    {BYTES("NaN,-Infinity\n"), 2, NAN, -INFINITY},
    {BYTES("\xFF\xFE"
           "1\0\t\0"
           "2\0\r\0\n\0"),
     2, 1, 2},
    {BYTES("\xFE\xFF\0"
           "1\0,\0"
           "2"),
     2, 1, 2},
    {BYTES("\xFF\xFE\0\0"
           "1\0\0\0,\0\0\0"
           "2\0\0\0"),
     2, 1, 2},
    {BYTES("\0\0\xFE\xFF\0\0\0"
           "1\0\0\0,\0\0\0"
           "2"),
     2, 1, 2},
};

START_TEST(reads_two_numbers)
{
    tg_tensor *x = tg_load(file_of(pairs[_i].content));
    ASSERT_SHAPE(x, TG_FLOAT32, TG_DIMS(2 / pairs[_i].columns, pairs[_i].columns));
    ASSERT_EXACTLY(x, pairs[_i].first, pairs[_i].second);
}
END_TEST

static const struct {
    const char *text, *cause;
} refused[] = {
    {"a,b\n1,2\n3\n4,5\n", "input: line 3, column 2: the row has 1 cell, but the table has 2"},
    {"a,b\r\n1,2\r\n3,4,5\r\n6,7\r\n", "line 3, column 3: the row has 3 cells"},
    {"1,2\n3,4,5\n6,7,8\n", "line 2, column 3"},
    {"a,b,c\n1,2\n3,4\n", "line 2, column 3"},
    {"\"a\nb\",c\n1,\n2,3\n", "line 3, column 2: '' is an empty cell"},
    {"1,2\nNA,3\n", "line 2, column 1: 'NA' is an empty cell"},
    {"1,2\n3,4O\n", "line 2, column 2: '4O' is not a number"},
    {"1,2\n3,0x10\n", "'0x10' is not a number"},
    {"1,2\n3,1e\n", "'1e' is not a number"},
    {"1,2\n3,\"4\n5,6\n", "'\"4' is not a number"},
    {"1;2\n4;5\n3;1,23,456\n", "'1,23,456' is not a number"},
    {"1,2\n3,1e39\n", "too large for float32"},
    {"1,2\n3,1e99999999999\n", "too large for float64"},
    {"1,2\n3,a\u00E9\u00E9\u00E9\u00E9\u00E9\u00E9\u00E9\u00E9\u00E9\u00E9abcdefghijklmnopqr\u00E9\n",
     "pqr...'"},
    {"1;2,5\n3;1.5\n4;0,5\n", "line 2, column 2: '1.5' does not have the decimal mark"},
    {"a,b\n", "no data"},
    /* None of these lines may pass for a title, a header or a comment. */
    {"1.2.3,2\n4,5\n", "line 1, column 1: '1.2.3' is not a number"},
    {"l.5,2.O\n4,5\n", "line 1, column 1"},
    {"O.5;l.O;I2\n4;5;6\n", "line 1, column 1"},
    {"\u20AC5,-\n4,5\n", "line 1, column 1"},
    {"1O\n2\n3\n", "line 1, column 1"},
    {"#N/A,2\n4,5\n", "line 1, column 1"},
    {"#REF!\n4\n", "line 1, column 1"},
    {"x,2\n4,5\n", "line 1, column 1: 'x' starts a header or a row"},
    {"a,b\nx,2\nc,d\n4,5\n", "line 2, column 1"},
    {"a,b,c\nlost\n1,2,3\n", "line 2, column 2"},
    {"a,b\ncm,cm\n1,2\n", "line 2, column 1: 'cm' starts a second line of words"},
    {"mass\nabout 5\n1\n2\n", "line 2, column 1"},
    {"1,2\n# note\n3,4\n", "line 2"},
    {"a,b\n1,2\na,b\n3,4\n", "line 3, column 1"},
    {"1,2\n3,4\nTotal,6\n", "line 3, column 1"},
    /* Each of these can be read two ways. */
    {"a,b\n1,5,2,5\n", "line 1, column 1: 'a' starts a title, or a header"},
    {"id,tags,y\n1,10|20|30,1\n", "set separator"},
    {"192.168.100.200;1,5\n", "could be an address"},
    {"\"a\" \"b\"\n\"1\" 1.5 2.5\n", "a header that does not fit"},
    {"a b\n1 1.5 2.5\n2 3.5 4.5\n", "a header that does not fit"},
    {"a b\n7 1.5 2.5\n4 3.5 4.5\n", "a header that does not fit"},
    {"\"x\"\n\"1\",1.5\n", "a header that does not fit"},
    {"a b\ncm cm\n1 2\n", "a second line of words"},
    {"true,false\n5,6\n", "set header"},
    {"price\n1,5\n2,25\n", "could be one number or several"},
    {"1,000\n2,500\n", "could be one number or several"},
    {"a\tb\n1\t2,500\n", "line 2, column 2: '2,500' could have decimals or thousands"},
    {"a;b\n1;2.500\n", "'2.500' could have decimals or thousands"},
    {"1.125\t2.375\n3,5\t4.625\n", "'1.125' could have decimals or thousands"},
    {"1.5;2.5\n3,5;4.5\n", "line 2, column 1: '3,5' does not have the decimal mark"},
};

START_TEST(says_where_and_why_it_refuses)
{
    ASSERT_NULL_WITH(tg_load(text_file(refused[_i].text)), TG_ERROR_FORMAT, refused[_i].cause);
}
END_TEST

/* Against the C library, over more rows than the layout is worked out from. */
START_TEST(rounds_as_strtod_does)
{
    enum { ROWS = 3000 };
    static char text[ROWS * 40];
    static double expected[ROWS];
    char *end = text;
    for (int i = 0; i < ROWS; i++) {
        double value = sin(i + 1) * pow(10, i % 3 ? i % 17 - 8 : i % 631 - 323);
        int length = snprintf(end, 40, "%.*g\n", 1 + i % 19, value);
        expected[i] = strtod(end, NULL);
        end += length;
    }
    tg_table table = {0};
    ASSERT_OK(tg_load_csv(text_file(text), &(tg_csv_options){.dtype = TG_FLOAT64}, &table));
    ASSERT_COPY(table.values, tg_from_doubles(TG_DIMS(ROWS, 1), expected));
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(reads_the_same_table, tables);
    ADD_FOR_ROWS(reads_two_numbers, pairs);
    ADD_FOR_ROWS(says_where_and_why_it_refuses, refused);
    tcase_add_test(cases, rounds_as_strtod_does);
}
