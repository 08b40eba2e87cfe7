/* tapegrad.hpp. Each case also fails if it leaves a tensor or a byte alive. */
#include <tapegrad.hpp>

#include <cmath>
#include <numeric>
#include <string>
#include <vector>

extern "C" {
#include "tests/helpers/allocator.h"
#include "tests/helpers/support.h"
}

using tg::Tensor;

static Tensor wide(double number) { return tg_fill(TG_FLOAT64, TG_NO_DIMS, number); }

static void assert_near(const Tensor &x, const std::vector<double> &expected, double tolerance = 1e-6)
{
    ASSERT_NOTHING_WRONG(
        wrong_values(x, expected.data(), static_cast<int64_t>(expected.size()), tolerance, tolerance));
}

template <typename F> static void assert_throws(F f, tg_status status, const char *text)
{
    try {
        f();
    } catch (const tg::Error &error) {
        ck_assert_int_eq(error.status(), status);
        ck_assert_msg(std::string(error.what()).find(text) != std::string::npos, "%s", error.what());
        ck_assert_int_eq(tg_error(), TG_OK);
        return;
    }
    ck_abort_msg("nothing was thrown for %s", text);
}

static_assert(!std::is_convertible_v<Tensor, double> && !std::is_convertible_v<Tensor, int>,
              "a gradient would be cut");

START_TEST(operators_take_numbers_and_pointers_on_either_side)
{
    tg_tensor *raw = TG_VECTOR(1, 2);
    Tensor x = TG_VECTOR(4, -2), sum = 0;
    assert_near(2 * x + 1, {9, -3});
    assert_near(1.5F - x / 2L, {-0.5, 2.5});
    assert_near(raw * -x + tg_exp(x - x) + 0, {-3, 5});
    assert_near((x > 0 && x != raw) || !(x >= -1), {1, 1});
    assert_near((x < 0) + 2.0 * (x <= 4) + 4.0 * (4 == x), {6, 3});
    sum += x, sum *= 3, sum -= raw, sum /= 2;
    assert_near(+sum, {5.5, -4});
    assert_near(tg_matmul(x, x), {20});
    const int two = 2;
    assert_near(TG_MATH(x @ raw + two * x[two - 1], x, raw, two), {-4});
    const bool is_less = x[0] < x[size_t{1}];
    ck_assert(!is_less && x[-1] < 0 && std::max(x[0], x[1]).item() > 3);
}
END_TEST

template <typename T> static std::vector<T> all_of_cmath(T x, T y)
{
    using namespace std;
    T small = x / 4;
    return {abs(x),
            fabs(x),
            sqrt(fabs(x)),
            cbrt(x),
            floor(x),
            ceil(x),
            trunc(x),
            round(x),
            rint(x),
            nearbyint(x),
            erf(x),
            erfc(x),
            lgamma(x),
            tgamma(x),
            exp(x),
            exp2(x),
            expm1(x),
            log(x * x),
            log1p(small),
            log2(x * x),
            log10(x * x),
            sin(x),
            cos(x),
            tan(x),
            asin(small),
            acos(small),
            atan(x),
            sinh(x),
            cosh(x),
            tanh(x),
            asinh(x),
            acosh(1 + x * x),
            atanh(small),
            pow(x, 3),
            pow(2.0, x),
            atan2(x, y),
            fmax(x, y),
            fmin(x, 0.1),
            fdim(x, y),
            fmod(x, y),
            copysign(x, y),
            hypot(x, y),
            hypot(x, 0.1),
            fma(x, y, x),
            isnan(x) || isinf(x) ? x : y,
            isfinite(x) && signbit(x) ? x : y};
}

START_TEST(the_functions_of_cmath_mean_what_they_do_for_double)
{
    for (double x : {-2.5, -0.3, 0.5, 1.7}) {
        for (double y : {-0.7, 1.1}) {
            std::vector<Tensor> got = all_of_cmath(wide(x), wide(y));
            std::vector<double> expected = all_of_cmath(x, y);
            for (size_t i = 0; i < got.size(); i++)
                ASSERT_FOR(wrong_values(got[i], &expected[i], 1, 1e-13, 1e-15), "%zu at %g", i, x);
        }
    }
}
END_TEST

/* Heron's method, which knows nothing of tensors. */
template <typename T> static T root_of(T x)
{
    T root = 1;
    while (std::max(root * root - x, x - root * root) > 1e-14)
        root = std::accumulate(&root, &root + 1, T()) / 2 + x / root / 2;
    return root;
}

START_TEST(lambdas_and_templates_are_differentiated)
{
    auto slope = [](const Tensor &x) { return tg::grad(root_of<Tensor>, x); };
    assert_near(slope(wide(4)), {0.25}, 1e-12);
    assert_near(tg::grad(slope, wide(4)), {-1.0 / 32}, 1e-12);

    Tensor x = TG_VECTOR(1, 3), kept;
    auto [value, gradient] = tg::value_and_grad([&](auto xy) { return (kept = xy[0] * xy[0]) * xy[1]; },
                                                std::array<Tensor, 2>{x, x + 1});
    assert_near(value, {2, 36});
    assert_near(gradient[0], {4, 24});
    assert_near(gradient[1], {1, 9});
    assert_near(kept, {1, 9});
    assert_near(tg::grad([](Tensor z) { return tg_square(z); }, static_cast<tg_tensor *>(x)), {2, 6});
    assert_near(tg::jacobian([](Tensor z) { return z * z[0]; }, x), {2, 0, 3, 1});
    assert_near(tg::hessian([](Tensor z) { return z[0] * z[0] * z[1]; }, x), {6, 2, 2, 0});
}
END_TEST

START_TEST(scans_take_and_give_bundles)
{
    Tensor xs = TG_VECTOR(1, 2, 3);
    auto [last, products] = tg::scan(
        [](Tensor sum, Tensor x) {
            return std::pair{sum + x, sum * x};
        },
        Tensor(), xs);
    assert_near(last, {6});
    assert_near(products, {0, 2, 9});
    auto fibonacci = [](std::pair<Tensor, Tensor> two) {
        return std::pair{two.second, two.first + two.second};
    };
    assert_near(tg::scan(fibonacci, std::pair{wide(0), wide(1)}, 10).first, {55});
    auto power = [](Tensor x) { return tg::scan([&](Tensor product) { return product * x; }, x, 3); };
    assert_near(tg::grad(power, xs), {4, 32, 108});
}
END_TEST

START_TEST(programs_and_optimizers_train)
{
    Tensor w = tg::variable(TG_VECTOR(0, 0)), target = TG_VECTOR(1, -2);
    tg_tensor *variables[] = {w};
    tg::Optimizer sgd = tg_sgd(variables, 1, 0.25);
    tg::Program step([&](const Tensor &y) {
        tg_tape_begin();
        Tensor loss = TG_MATH(sum((w - y)^2), w, y);
        tg::check(tg_minimize(sgd, loss));
        return std::pair{loss, w};
    });
    assert_near(step(target).first, {5});
    auto moved = std::move(step);
    assert_near(moved(target).second, {0.75, -1.5});
    tg::Program reset([&] { tg::check(tg_assign(w, w * 0)); });
    reset();
    tg::check(tg_program_set_checking(reset, false));
    ck_assert_double_eq(tg::minimize(sgd, [&] { return w[0] + 7; }), 7);
    assert_near(w, {-0.25, 0});
}
END_TEST

START_TEST(solvers_take_lambdas_and_give_gradients)
{
    auto decayed = [](Tensor rate) {
        return tg::solve_ode([&](Tensor t, Tensor y) { return -rate * t * y; }, wide(1),
                             tg_linspace(TG_FLOAT64, 0, 1, 2))[1];
    };
    assert_near(tg::grad(decayed, wide(2)), {-std::exp(-1.0) / 2});
    auto root = [](Tensor a) { return tg::find_root([&](Tensor z) { return z * z - a; }, wide(1)); };
    assert_near(tg::grad(root, wide(4)), {0.25});
    Tensor data = tg_cast(TG_VECTOR(1, 2, 6), TG_FLOAT64);
    assert_near(tg::least_squares([&](Tensor z) { return z - data; }, wide(0)), {3});
    assert_near(tg::conjugate_gradient([&](Tensor z) { return data * z; }, data * data), {1, 2, 6});
    assert_throws(
        [] {
            return tg::find_root([](Tensor z) { return z * z + 1; }, wide(1), {0, 3});
        },
        TG_ERROR_NUMERIC, "tg_find_root");
}
END_TEST

START_TEST(a_tensor_owns_what_is_new_and_refers_to_the_rest)
{
    tg::Model model = tg_model_new(1);
    tg_tensor *raw = TG_VECTOR(1);
    Tensor survivor;
    {
        tg::Scope scope;
        Tensor named = raw, parameter = tg_nn_parameter(model, "p", TG_DIMS(1), 2, 0), copy = named + parameter;
        survivor = tg_activate_in_place(copy, "square", nullptr, 0);
    }
    assert_near(survivor + raw + tg_nn_parameter(model, "p", TG_DIMS(1), 2, 0), {12});

    tg_scope_end();
    size_t before = tg_live_tensors();
    {
        Tensor unscoped = TG_VECTOR(-1), disposed = unscoped * 2;
        unscoped = tg_activate_in_place(unscoped, "abs", nullptr, 0);
        assert_near(unscoped, {1});
        tg_dispose(disposed);
        tg_tensor *in_its_slot = TG_VECTOR(5);
        ck_assert(!tg_retain(in_its_slot, TG_CLAIM_NONE));
        tg_dispose(in_its_slot);
    }
    ck_assert_uint_eq(tg_live_tensors(), before);
    tg_scope_begin();
}
END_TEST

START_TEST(a_million_steps_hold_level_memory)
{
    Tensor x = TG_VECTOR(0.5);
    tg_set_cache_limit(1 << 20);
    tg::check(tg_set_allocator(&metering_allocator));
    for (int step = 0; step < 1000000; step++) x = step % 2 ? Tensor(tg_cos(x)) : -x;
    ck_assert_uint_lt(metered.peak, 200000);
    assert_near(x, {0.7390851332});
}
END_TEST

START_TEST(a_failure_throws_and_an_exception_comes_out)
{
    Tensor x = TG_VECTOR(1, 2);
    assert_throws([&] { return x + TG_VECTOR(1, 2, 3); }, TG_ERROR_SHAPE, "add");
    assert_throws([&] { return x > 0 ? 1 : 0; }, TG_ERROR_SHAPE, "2");
    assert_throws([&] { return tg::grad([](Tensor z) { return z[5]; }, x); }, TG_ERROR_SHAPE, "tg_at");
    assert_throws([&] { return tg::scan([](Tensor z) { return z[0]; }, x, 2); }, TG_ERROR_SHAPE, "carry");
    assert_throws([] { return tg::Optimizer(tg_sgd(nullptr, 1, 1)); }, TG_ERROR_ARGUMENT, "variables");
    assert_throws([] { return Tensor(nullptr); }, TG_ERROR_ARGUMENT, "NULL");
    tg::Program program([](Tensor z) -> Tensor { return (z * 2).item(); });
    assert_throws([&] { return program(x[0]); }, TG_ERROR_ARGUMENT, "cannot read");
}
END_TEST

START_TEST(the_gamma_function_has_its_poles)
{
    ck_assert(tgamma(Tensor(0)).item() == HUGE_VAL && std::isnan(tgamma(Tensor(-2)).item()));
}
END_TEST

START_TEST(an_exception_at_any_allocation_leaks_nothing)
{
    use_counting_allocator();
    long blocks = 0;
    bool has_refused = true;
    for (long allowed = -1; has_refused; allowed++) {
        refuse_allocation_after(allowed);
        try {
            tg::Scope scope;
            Tensor w = tg::variable(TG_VECTOR(1, 2));
            auto twice = [&](Tensor x) { return tg::scan([&](Tensor z) { return sin(z * w); }, x, 2); };
            tg::Program program([&](Tensor x) { return tg::value_and_grad(twice, x); });
            tg::jacobian(twice, program(w + 1).second);
        } catch (const tg::Error &error) {
            ck_assert_msg(error.status() == TG_ERROR_MEMORY, "%s", error.what());
        }
        has_refused = stop_refusing() || allowed < 0;
        tg_error_clear();
        tg_release_cache();
        if (allowed < 0) blocks = blocks_alive();
        ck_assert_msg(blocks_alive() <= blocks, "after %ld allocations", allowed);
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, operators_take_numbers_and_pointers_on_either_side);
    tcase_add_test(cases, the_functions_of_cmath_mean_what_they_do_for_double);
    tcase_add_test(cases, lambdas_and_templates_are_differentiated);
    tcase_add_test(cases, scans_take_and_give_bundles);
    tcase_add_test(cases, programs_and_optimizers_train);
    tcase_add_test(cases, solvers_take_lambdas_and_give_gradients);
    tcase_add_test(cases, a_tensor_owns_what_is_new_and_refers_to_the_rest);
    tcase_add_test(cases, a_million_steps_hold_level_memory);
    tcase_add_test(cases, a_failure_throws_and_an_exception_comes_out);
    tcase_add_test(cases, the_gamma_function_has_its_poles);
    tcase_add_test(cases, an_exception_at_any_allocation_leaks_nothing);
}
