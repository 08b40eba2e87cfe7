#include <math.h>

#include "tests/extras/files/scratch.h"

#define OPTIONS(...) (&(tg_csv_options){__VA_ARGS__})

static const char flowers[] = "Length,note,width,kind\n"
                              "5.5,\"tall, thin\",3,virginica\n"
                              "4.5,,2,\"\"\"wild\"\" setosa\"\n"
                              "6,seen 2 times,1,virginica\n";

static tg_table read_table(const char *text, const tg_csv_options *options)
{
    tg_table table = {0};
    ASSERT_OK(tg_load_csv(text_file(text), options, &table));
    return table;
}

static void assert_refused(const char *text, const tg_csv_options *options, tg_status status, const char *cause)
{
    tg_table table = {TG_NO_TENSOR, TG_NO_TENSOR, TG_NO_TENSOR, TG_NO_TENSOR};
    size_t live = tg_live_tensors();
    ASSERT_FAILS_WITH(tg_load_csv(text_file(text), options, &table), status, cause);
    ck_assert(!table.values && !table.column_names && !table.labels && !table.class_names);
    ck_assert_uint_eq(tg_live_tensors(), live);
}

START_TEST(picks_columns_and_classes_by_name)
{
    const char *columns[] = {"width", "length"};
    tg_table table = read_table(flowers, OPTIONS(columns, 2, .label_column = "kind"));
    ASSERT_EXACTLY(table.values, 3, 5.5, 2, 4.5, 1, 6);
    assert_strings(table.column_names, "width|Length");
    ASSERT_SHAPE(table.labels, TG_INT32, TG_DIMS(3));
    ASSERT_EXACTLY(table.labels, 1, 0, 1);
    assert_strings(table.class_names, "\"wild\" setosa|virginica");

    table = read_table("a,A\n1,2\n", OPTIONS((const char *[]){"A"}, 1));
    ASSERT_EXACTLY(table.values, 2);
    ck_assert(table.labels == TG_NO_TENSOR && table.class_names == TG_NO_TENSOR);
}
END_TEST

START_TEST(takes_the_label_by_position)
{
    tg_table table = read_table("1.5 2 no\n3 4 yes\n", OPTIONS(.label_position = -1));
    ASSERT_EXACTLY(table.values, 1.5, 2, 3, 4);
    assert_strings(table.class_names, "no|yes");

    table = read_table("10,1\n9,2\n-1,3\n9,4\n", OPTIONS(.label_position = 1));
    assert_strings(table.column_names, "2");
    assert_strings(table.class_names, "-1|9|10");
    ASSERT_EXACTLY(table.labels, 2, 1, 0, 1);

    table = read_table("kind\tx\nRoute 66\t1\n9\t2\n10\t3\n", OPTIONS(.label_position = 1));
    assert_strings(table.class_names, "10|9|Route 66");
}
END_TEST

START_TEST(refuses_wrong_columns)
{
    assert_refused(flowers, NULL, TG_ERROR_FORMAT, "line 2, column 2: 'tall, thin' is not a number");
    assert_refused(flowers, OPTIONS((const char *[]){"mass"}, 1), TG_ERROR_ARGUMENT,
                   "no column named 'mass'; it has 'Length' 'note'");
    assert_refused(flowers, OPTIONS(.label_position = -5), TG_ERROR_ARGUMENT, "has 4 columns");
    assert_refused("a,b,kind\ncm,g,\n1,2,x\n", OPTIONS(.label_position = -1), TG_ERROR_FORMAT,
                   "a second line of words");
    assert_refused("a,a\n1,2\n", OPTIONS(.label_column = "a"), TG_ERROR_FORMAT,
                   "several columns are named 'a'");
    assert_refused("ab,c,Ab\n1,2,3\n", OPTIONS(.label_column = "AB"), TG_ERROR_FORMAT, "several columns");
    assert_refused("a,b\n1,x\n2,\n", OPTIONS(.label_column = "b"), TG_ERROR_FORMAT, "line 3, column 2");
    assert_refused("a,b\n1,x\n2,\"y\n", OPTIONS(.label_column = "b"), TG_ERROR_FORMAT, "stray quote");
}
END_TEST

START_TEST(empty_cells_are_nan_when_asked)
{
    const tg_csv_options *options = OPTIONS(.empty_is_nan = true);
    ASSERT_EXACTLY(read_table("a,b\n,\n1,\n\nn/a,2\n,\n", options).values, NAN, NAN, 1, NAN, NAN, 2);
    ASSERT_EXACTLY(read_table("1\t\t3\n4\t5\t\n", options).values, 1, NAN, 3, 4, 5, NAN);
    ASSERT_EXACTLY(read_table("a\n1\n\n2\n\n", options).values, 1, NAN, 2);
    ASSERT_EXACTLY(read_table(",\n\n,\n1,2\n", options).values, NAN, NAN, NAN, NAN, 1, 2);
    ASSERT_EXACTLY(read_table("\n# a,b\n,\n1,2\n", options).values, NAN, NAN, 1, 2);
    ASSERT_EXACTLY(read_table("Title\n,,\n1,2,3\n", options).values, 1, 2, 3);
    ASSERT_EXACTLY(
        read_table(",\n0,1\n5,6\n", OPTIONS(.empty_is_nan = true, .header = TG_CSV_HEADER_PRESENT)).values, 5,
        6);
    assert_refused("a,b\n1,2\n3\n4,5\n", options, TG_ERROR_FORMAT, "line 3, column 2");
}
END_TEST

START_TEST(options_settle_what_is_ambiguous)
{
    ASSERT_EXACTLY(read_table("price\n1,5\n2,25\n", OPTIONS(.decimal_mark = ',')).values, 1.5, 2.25);
    ASSERT_EXACTLY(read_table("price\n1,5\n2,25\n", OPTIONS(.separator = ',')).values, 1, 5, 2, 25);
    ASSERT_EXACTLY(read_table("1;2,500\n", OPTIONS(.decimal_mark = ',')).values, 1, 2.5);
    ASSERT_EXACTLY(read_table("1;2,500\n", OPTIONS(.decimal_mark = '.')).values, 1, 2500);
    ASSERT_EXACTLY(read_table("sep=;\n1:2\n", OPTIONS(.separator = ':')).values, 1, 2);
    assert_strings(read_table("a,b\ncm,g\n1,2\n", OPTIONS(.skip_lines = 1)).column_names, "cm|g");

    tg_table table = read_table("id,2023\n1,2\n", OPTIONS(.header = TG_CSV_HEADER_PRESENT));
    assert_strings(table.column_names, "id|2023");
    ASSERT_EXACTLY(table.values, 1, 2);
    ASSERT_EXACTLY(read_table("0,1\n5,6\n", OPTIONS(.header = TG_CSV_HEADER_PRESENT)).values, 5, 6);
    assert_refused("0,1\n", OPTIONS(.header = TG_CSV_HEADER_PRESENT), TG_ERROR_FORMAT, "no data under line 1");
    assert_refused("net mass x\n1 2\n3 4\n", OPTIONS(.header = TG_CSV_HEADER_PRESENT), TG_ERROR_FORMAT,
                   "title");

    table = read_table("x,1\n7,2\n", OPTIONS(.header = TG_CSV_HEADER_ABSENT, .label_position = 1));
    assert_strings(table.class_names, "7|x");
    assert_refused("a,b\n1,2\n", OPTIONS(.header = TG_CSV_HEADER_ABSENT), TG_ERROR_FORMAT, "line 1, column 1");
}
END_TEST

START_TEST(columns_that_are_left_out_still_tell_the_decimal_mark)
{
    const tg_csv_options *options = OPTIONS((const char *[]){"a"}, 1);
    ASSERT_EXACTLY(read_table("a\tb\n1.500\t2,5\n", options).values, 1500);
    ASSERT_EXACTLY(read_table("a\tb\n1.500\t10.200.100.100\n", options).values, 1.5);
}
END_TEST

START_TEST(converts_a_named_encoding)
{
    assert_strings(read_table("\x80,b\n1,2\n", OPTIONS(.encoding = "CP1252")).column_names, "\u20AC|b");
    /* These two hold a letter back until they know that no accent follows. */
    assert_strings(read_table("a,b\n1,tra", OPTIONS(.encoding = "CP1258", .label_column = "b")).class_names,
                   "tra");
    assert_strings(
        read_table("a,b\n1,\xE0\xE1", OPTIONS(.encoding = "CP1255", .label_column = "b")).class_names,
        "\u05D0\u05D1");
    assert_refused("1,2\n\xFF", OPTIONS(.encoding = "UTF-8"), TG_ERROR_FORMAT, "line 2: the text is not UTF-8");
    assert_refused("1,2\n", OPTIONS(.encoding = "runes"), TG_ERROR_ARGUMENT, "'runes'");
}
END_TEST

START_TEST(checks_its_arguments)
{
    const struct {
        const tg_csv_options *options;
        const char *cause;
    } wrong[] = {
        {OPTIONS(.column_count = 1), "'columns'"},
        {OPTIONS((const char *[]){NULL}, 1), "must not hold NULL"},
        {OPTIONS((const char *[]){"1"}), "column_count is 0"},
        {OPTIONS(.similar_labels = (tg_csv_similar)3), "similar_labels"},
        {OPTIONS(.header = (tg_csv_header)3), "header"},
        {OPTIONS(.skip_lines = -1), "skip_lines"},
        {OPTIONS(.separator = '"'), "separator"},
        {OPTIONS(.decimal_mark = ';'), "decimal_mark"},
        {OPTIONS(.encoding = ""), "encoding"},
        {OPTIONS(.label_column = "1", .label_position = 1), "both set"},
    };
    for (int i = 0; i < COUNT(wrong); i++)
        assert_refused("1", wrong[i].options, TG_ERROR_ARGUMENT, wrong[i].cause);
    assert_refused("1", OPTIONS(.dtype = TG_INT32), TG_ERROR_DTYPE, "float32 or float64");
    ASSERT_FAILS_WITH(tg_load_csv(text_file("1"), NULL, NULL), TG_ERROR_ARGUMENT, "'table'");
}
END_TEST

START_TEST(fractions_that_start_at_zero_and_one_are_a_row)
{
    ASSERT_EXACTLY(read_table("0.00,1.00\n0.50,0.75\n1.00,0.25\n", NULL).values, 0, 1, 0.5, 0.75, 1, 0.25);
}
END_TEST

START_TEST(a_header_of_numbers_is_not_taken_for_a_row)
{
    const char *towns = "town,2020,2021\nx,1.5,2.5\ny,3.5,4.5\n", *frame = ",0,1\n0,1.5,2.5\n";
    assert_refused(towns, OPTIONS(.label_position = 1), TG_ERROR_FORMAT, "set header");
    assert_refused("id,1,2\nx,1.5,2.5\n", OPTIONS(.label_position = 1), TG_ERROR_FORMAT, "set header");
    assert_refused(frame, NULL, TG_ERROR_FORMAT, "set header");
    assert_refused(frame, OPTIONS(.empty_is_nan = true), TG_ERROR_FORMAT, "set header");
    ASSERT_EXACTLY(read_table(towns, OPTIONS(.label_position = 1, .header = TG_CSV_HEADER_PRESENT)).values, 1.5,
                   2.5, 3.5, 4.5);
    ASSERT_EXACTLY(read_table(frame, OPTIONS(.header = TG_CSV_HEADER_PRESENT)).values, 0, 1.5, 2.5);
    ASSERT_EXACTLY(read_table("x,2020\ny,2021\n", OPTIONS(.label_position = 1)).values, 2020, 2021);
    ASSERT_EXACTLY(read_table("x\t2,125\ny\t0,5\n", OPTIONS(.label_position = 1)).values, 2.125, 0.5);
    ASSERT_EXACTLY(read_table("x,1,2\ny,3,4\n", OPTIONS(.label_position = 1)).values, 1, 2, 3, 4);
}
END_TEST

/* Each line is a header over the first rows, and a row over the second, which are like it. */
static const struct {
    const char *line, *unlike, *alike;
    int label_position;
} first_lines[] = {
    {"0,1,2", "0.5,0.25,1.5\n2.5,1,0.75", "3,4,5\n6,7,8"},
    {"0,1,2", "7,0,255\n9,31,4", "1,3,5\n2,4,6"},
    {"0,1", "7,0\n9,31", "0,1\n0,1"},
    {"0", "0.5\n0.25", "7\n3"},
    {"4", "0.5\n0.25\n1.5", "0.5\n2\n1.5"},
    {"2,4,6", "5,1,3\n2,2,7\n9,1,1", "5,1,3\n7,5,3\n9,1,1"},
    {"3,20", "0.5,0.25\n2.5,1", "9,4\n1,7"},
    {"\"300\",\"280\"", "5,3\n2,8", "\"5\",\"3\"\n\"2\",\"8\""},
    {"300,350,kind", "0.5,0.25,a\n2.5,1,b", "5,3,a\n2,8,b", -1},
    {"300,350,kind", "5,3,a\n2,8,b\n4,4,a", "5,3,a\n2,8,kind\n4,4,a", -1},
    {"town,1990,2010", "x,52000,61000\ny,800,700", "x,2001,1999\ny,1985,1985", 1},
    {"900.5,900,899.5", "0.5,0.25,1.5\n2.5,1,3", "3.5,3,2.5\n1.5,2,2.5"},
    {"1.5,2.1,2.8,3.6,4.1,5", "1,0,1,0.5,0,1", "0.1,0.2,0.4,0.8,1.6,3.2"},
    {"\"\",\"x\"", "\"1\",\"a\"\n\"2\",\"b\"", NULL, -1},
};

START_TEST(a_first_line_is_a_row_only_if_it_is_like_the_rest)
{
    char text[128];
    tg_csv_options options = {.label_position = first_lines[_i].label_position};
    snprintf(text, sizeof text, "%s\n%s\n", first_lines[_i].line, first_lines[_i].unlike);
    assert_refused(text, &options, TG_ERROR_FORMAT, "set header");
    options.header = TG_CSV_HEADER_PRESENT;
    int64_t rows = 1;
    for (const char *at = first_lines[_i].unlike; *at; at++) rows += *at == '\n';
    ck_assert_int_eq(tg_dim(read_table(text, &options).values, 0), rows);
    if (!first_lines[_i].alike) return;
    options.header = TG_CSV_HEADER_DETECT;
    snprintf(text, sizeof text, "%s\n%s\n", first_lines[_i].line, first_lines[_i].alike);
    ck_assert_int_eq(tg_dim(read_table(text, &options).values, 0), rows + 1);
}
END_TEST

START_TEST(a_blank_in_one_column_is_a_missing_value)
{
    const char *texts[] = {"a\n1\n\n2\n\n", "1\r\n\r\n2", "a\n1\n\"\"\n2\n", ",a\n,1\n,\n,2\n"};
    for (int i = 0; i < COUNT(texts); i++) {
        assert_refused(texts[i], NULL, TG_ERROR_FORMAT, "set empty_is_nan");
        ASSERT_EXACTLY(read_table(texts[i], OPTIONS(.empty_is_nan = true)).values, 1, NAN, 2);
    }
    ASSERT_EXACTLY(read_table("a\n1\n\"\"\n", OPTIONS(.empty_is_nan = true)).values, 1, NAN);
    /* The table turns out to have two columns only below the blank row. */
    ASSERT_EXACTLY(
        read_table("5,\n,\n2,3\n", OPTIONS((const char *[]){"1"}, 1, .header = TG_CSV_HEADER_ABSENT)).values, 5,
        2);
}
END_TEST

START_TEST(labels_of_one_value_are_one_class)
{
    const char *text = "x,y\n1,2.0\n2,10\n3,2\n4,1e1\n";
    tg_table table = read_table(text, OPTIONS(.label_position = 2));
    assert_strings(table.class_names, "2|10");
    ASSERT_EXACTLY(table.labels, 0, 1, 0, 1);
    assert_strings(
        read_table(text, OPTIONS(.label_position = 2, .similar_labels = TG_CSV_SIMILAR_KEEP)).class_names,
        "2|2.0|10|1e1");
    assert_strings(read_table("x,y\n1,2.0\n2,none\n3,2\n", OPTIONS(.label_position = 2)).class_names, "2|none");
    assert_strings(
        read_table("x,y\n1,9007199254740993\n2,9007199254740992\n", OPTIONS(.label_position = 2)).class_names,
        "9007199254740992|9007199254740993");
    assert_refused("x,y\n1,2\n2,NA\n", OPTIONS(.label_position = 2), TG_ERROR_FORMAT, "'NA' is an empty label");
    assert_refused("x,y\n1,2\n2,NaN\n", OPTIONS(.label_position = 2), TG_ERROR_FORMAT,
                   "'NaN' is an empty label");
}
END_TEST

START_TEST(a_row_that_looks_like_a_comment_is_not_dropped)
{
    const char *text = "tag,v\n# x,2\nb,3\n";
    assert_refused(text, OPTIONS(.label_position = 1), TG_ERROR_FORMAT, "a comment or a row");
    ASSERT_EXACTLY(
        read_table(text, OPTIONS(.label_position = 1, .header = TG_CSV_HEADER_PRESENT, .separator = ','))
            .values,
        2, 3);
    ASSERT_EXACTLY(
        read_table("# x,2\nb,3\n", OPTIONS(.label_position = 1, .header = TG_CSV_HEADER_ABSENT)).values, 2, 3);
    ASSERT_EXACTLY(read_table("# rate,2\ntag,v\nb,3\n", OPTIONS(.label_position = 1)).values, 3);
}
END_TEST

START_TEST(reads_truths_and_question_marks)
{
    ASSERT_EXACTLY(read_table("a,b\nTrue,2\nFALSE,3\n", NULL).values, 1, 2, 0, 3);
    ASSERT_EXACTLY(read_table("a,b\nTrue,false\n", NULL).values, 1, 0);
    ASSERT_EXACTLY(read_table("true,false\nFALSE,TRUE\n", NULL).values, 1, 0, 0, 1);
    ASSERT_EXACTLY(read_table("?,2\n3,?\n4,5\n", OPTIONS(.empty_is_nan = true)).values, NAN, 2, 3, NAN, 4, 5);
    ASSERT_EXACTLY(
        read_table("192.168.100.200;1,5\n", OPTIONS(.decimal_mark = ',', .dtype = TG_FLOAT64)).values,
        192168100200, 1.5);
    ASSERT_EXACTLY(read_table("1.200.000.000;1,5\n", NULL).values, 1.2e9, 1.5);
}
END_TEST

START_TEST(a_slip_in_a_label_makes_no_class)
{
    const char *text = "x,y\n1,setosa\n2,Setosa\n3,Iris\n", *missing = "x,y\n1,EU\n2,NA\n";
    assert_refused(text, OPTIONS(.label_position = 2), TG_ERROR_FORMAT,
                   "'Setosa' of line 3 and 'setosa' of line 2");
    tg_table table = read_table(text, OPTIONS(.label_position = 2, .similar_labels = TG_CSV_SIMILAR_MERGE));
    assert_strings(table.class_names, "iris|setosa");
    ASSERT_EXACTLY(table.labels, 1, 1, 0);
    assert_strings(
        read_table(text, OPTIONS(.label_position = 2, .similar_labels = TG_CSV_SIMILAR_KEEP)).class_names,
        "Iris|Setosa|setosa");
    assert_strings(read_table("x,y\n1,a\n2,A\n3,\xE9\n", OPTIONS(.label_position = 2)).class_names, "A|a|\xE9");

    assert_refused("x,y\n1,no\n2,no.\n", OPTIONS(.label_position = 2), TG_ERROR_FORMAT, "similar_labels");
    assert_refused("x,y\n1,no\n2,\uFF4E\uFF4F\n", OPTIONS(.label_position = 2), TG_ERROR_FORMAT,
                   "similar_labels");

    table = read_table("x,y\n1,caf\u00E9\n2,caff\n3,cafe\u0301\n", OPTIONS(.label_position = 2));
    assert_strings(table.class_names, "caff|caf\u00E9");
    ASSERT_EXACTLY(table.labels, 1, 0, 1);

    assert_strings(read_table(missing, OPTIONS(.label_position = 2)).class_names, "EU|NA");
    assert_refused(missing, OPTIONS(.label_position = 2, .empty_is_nan = true), TG_ERROR_FORMAT,
                   "'NA' is an empty label");
}
END_TEST

/* So many that comparing each name with each would not end. */
START_TEST(picks_many_columns_by_name)
{
    enum { MANY = 50000 };
    static char text[MANY * 16], names[MANY][8];
    static const char *columns[MANY];
    char *end = text;
    for (int i = 0; i < 2 * MANY; i++)
        end += sprintf(end, "%s%d%c", i < MANY ? "c" : "", i % MANY, (i + 1) % MANY ? ',' : '\n');
    for (int i = 0; i < MANY; i++) {
        sprintf(names[i], "C%d", MANY - 1 - i);
        columns[i] = names[i];
    }
    const float *values = tg_data(read_table(text, OPTIONS(columns, MANY)).values);
    int wrong = 0;
    for (int i = 0; i < MANY; i++) wrong += values[i] != (float)(MANY - 1 - i);
    ck_assert_int_eq(wrong, 0);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, picks_columns_and_classes_by_name);
    tcase_add_test(cases, takes_the_label_by_position);
    tcase_add_test(cases, refuses_wrong_columns);
    tcase_add_test(cases, empty_cells_are_nan_when_asked);
    tcase_add_test(cases, options_settle_what_is_ambiguous);
    tcase_add_test(cases, columns_that_are_left_out_still_tell_the_decimal_mark);
    tcase_add_test(cases, converts_a_named_encoding);
    tcase_add_test(cases, checks_its_arguments);
    tcase_add_test(cases, a_header_of_numbers_is_not_taken_for_a_row);
    tcase_add_test(cases, fractions_that_start_at_zero_and_one_are_a_row);
    ADD_FOR_ROWS(a_first_line_is_a_row_only_if_it_is_like_the_rest, first_lines);
    tcase_add_test(cases, a_blank_in_one_column_is_a_missing_value);
    tcase_add_test(cases, labels_of_one_value_are_one_class);
    tcase_add_test(cases, a_row_that_looks_like_a_comment_is_not_dropped);
    tcase_add_test(cases, reads_truths_and_question_marks);
    tcase_add_test(cases, a_slip_in_a_label_makes_no_class);
    tcase_add_test(cases, picks_many_columns_by_name);
}
