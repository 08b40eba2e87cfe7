/* Tapegrad for C++17: tensors with operators, lambdas for callbacks, exceptions and owners.
 *
 *     tg::Scope scope;
 *     tg::Tensor x = TG_VECTOR(1, 3, -2), slope = tg::grad([](tg::Tensor x) { return x * sin(2 * x) + 1; }, x);
 *
 * A Tensor converts to and from tg_tensor *, so every C function serves. A failure throws tg::Error, and an
 * exception from a lambda comes out of the call that was given it. See docs/cpp.md. */
#ifndef TAPEGRAD_HPP
#define TAPEGRAD_HPP

#include <array>
#include <functional>
#include <memory>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tapegrad.h"

namespace tg
{

/* ---- Errors ---- */

class Error : public std::runtime_error
{
public:
    Error(tg_status status, const char *message) : std::runtime_error(message), status_(status) {}
    tg_status status() const noexcept { return status_; }

private:
    tg_status status_;
};

/* Throws the pending error, and clears it, if a C function has failed. */
inline void check(tg_status status)
{
    if (status == TG_OK) return;
    struct Clearing {
        ~Clearing() { tg_error_clear(); }
    } clearing;
    throw Error(status, tg_error() ? tg_error_message() : "got NULL");
}

template <typename Object> Object *check(Object *made)
{
    if (!made) check(tg_error() ? tg_error() : TG_ERROR_ARGUMENT);
    return made;
}

/* ---- Owners ---- */

/* Disposes what C functions have made in it and no Tensor owns, and ends the tapes begun in it. */
struct Scope {
    Scope() { tg_scope_begin(); }
    ~Scope() { tg_scope_end(); }
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
};

/* Takes what a C function has made, and frees it. Converts to the pointer. */
template <typename Object, void (*Free)(Object *)> class Owner
{
public:
    Owner(Object *made) : object_(check(made), Free) {}
    operator Object *() const noexcept { return object_.get(); }

private:
    std::unique_ptr<Object, void (*)(Object *)> object_;
};

using Batcher = Owner<tg_batcher, tg_batcher_free>;
using Generator = Owner<tg_generator, tg_generator_free>;
using Model = Owner<tg_model, tg_model_free>;
using Optimizer = Owner<tg_optimizer, tg_optimizer_free>;
using Plot = Owner<tg_plot, tg_plot_free>;
using Progress = Owner<tg_progress, tg_progress_free>;
using Safetensors = Owner<tg_safetensors, tg_safetensors_close>;

/* ---- Tensors ---- */

/* Copies share one tensor, which the last of them disposes. A Tensor takes over what a C function has just
 * made, and only refers to a variable, or to what a named pointer points to. */
class Tensor
{
public:
    Tensor(tg_tensor *x, tg_claim claim) : x_(check(x)), holds_(tg_retain(x, claim)) {}
    Tensor(tg_tensor *const &x) : Tensor(x, TG_CLAIM_NONE) {}
    Tensor(tg_tensor *&&x) : Tensor(x, TG_CLAIM_IF_NEW) {}

    /* A tg_scalar, so that `T sum = 0` and `T()` serve in a template. */
    template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
    Tensor(Number number) : Tensor(tg_scalar(static_cast<double>(number)), TG_CLAIM_ALWAYS)
    {
    }
    Tensor() : Tensor(0.0) {}

    Tensor(const Tensor &other) noexcept : x_(other.x_), holds_(other.holds_ && tg_retain(x_, TG_CLAIM_NONE)) {}
    Tensor(Tensor &&other) noexcept : x_(other.x_), holds_(std::exchange(other.holds_, false)) {}
    Tensor &operator=(Tensor other) noexcept
    {
        std::swap(x_, other.x_);
        std::swap(holds_, other.holds_);
        return *this;
    }
    ~Tensor()
    {
        if (holds_) tg_release(x_);
    }

    operator tg_tensor *() const noexcept { return x_; }

    /* The only element. A template, so that no number converts through it. */
    template <typename Bool, typename = std::enable_if_t<std::is_same_v<Bool, bool>>> operator Bool() const
    {
        return std::not_equal_to<double>()(item(), 0);
    }

    double item() const
    {
        double number = 0;
        check(tg_read_doubles(x_, &number, 1));
        return number;
    }

    template <typename Index, typename = std::enable_if_t<std::is_integral_v<Index>>>
    Tensor operator[](Index index) const
    {
        return {tg_at(x_, static_cast<int64_t>(index)), TG_CLAIM_ALWAYS};
    }

    /* A handle that stays in the current scope once this has gone, for a callback to return. */
    tg_tensor *to_scope() const { return holds_ ? check(tg_clone(x_)) : x_; }

private:
    tg_tensor *x_;
    bool holds_;
};

/* tg_variable, with an owner. */
inline Tensor variable(const Tensor &initial) { return {tg_variable(initial), TG_CLAIM_ALWAYS}; }

namespace detail
{
inline Tensor own(tg_tensor *made) { return {made, TG_CLAIM_ALWAYS}; }

template <typename T> constexpr bool is_tensor = std::is_same_v<std::decay_t<T>, Tensor>;

template <typename A, typename B>
using if_operands = std::enable_if_t<(is_tensor<A> || is_tensor<B>)&&std::is_convertible_v<A, Tensor> &&
                                         std::is_convertible_v<B, Tensor>,
                                     Tensor>;
} // namespace detail

/* The operators are templates so that they fit better than those of the pointer. */
#define TG_OPERATOR(sign, op)                                                               \
    template <typename A, typename B> detail::if_operands<A, B> operator sign(A &&a, B &&b) \
    {                                                                                       \
        return detail::own(op(Tensor(std::forward<A>(a)), Tensor(std::forward<B>(b))));     \
    }
#define TG_ARITHMETIC(sign, op)                                                              \
    TG_OPERATOR(sign, op)                                                                    \
    template <typename B> detail::if_operands<Tensor, B> &operator sign##=(Tensor &a, B &&b) \
    {                                                                                        \
        return a = a sign std::forward<B>(b);                                                \
    }
#define TG_UNARY(name, value) \
    inline Tensor name(const Tensor &x) { return detail::own(value); }
#define TG_BINARY(name, value) \
    inline Tensor name(const Tensor &x, const Tensor &y) { return detail::own(value); }
#define TG_CMATH(name) TG_UNARY(name, tg_##name(x))

/* clang-format off */
TG_ARITHMETIC(+, tg_add) TG_ARITHMETIC(-, tg_sub) TG_ARITHMETIC(*, tg_mul) TG_ARITHMETIC(/, tg_div)
TG_OPERATOR(==, tg_equal) TG_OPERATOR(<, tg_less) TG_OPERATOR(<=, tg_less_equal)
TG_OPERATOR(!=, tg_not_equal) TG_OPERATOR(>, tg_greater) TG_OPERATOR(>=, tg_greater_equal)
TG_UNARY(operator+, tg_clone(x)) TG_UNARY(operator-, tg_neg(x)) TG_UNARY(operator!, tg_logical_not(x))

/* <cmath>, with its meanings. */
TG_CMATH(abs) TG_CMATH(sqrt) TG_CMATH(floor) TG_CMATH(ceil) TG_CMATH(erf) TG_CMATH(erfc) TG_CMATH(lgamma)
TG_CMATH(exp) TG_CMATH(expm1) TG_CMATH(log) TG_CMATH(log1p) TG_CMATH(log2) TG_CMATH(log10)
TG_CMATH(sin) TG_CMATH(cos) TG_CMATH(tan) TG_CMATH(asin) TG_CMATH(acos) TG_CMATH(atan)
TG_CMATH(sinh) TG_CMATH(cosh) TG_CMATH(tanh) TG_CMATH(asinh) TG_CMATH(acosh) TG_CMATH(atanh)
TG_UNARY(fabs, tg_abs(x)) TG_UNARY(rint, tg_round(x)) TG_UNARY(nearbyint, tg_round(x))
TG_UNARY(isnan, tg_is_nan(x)) TG_UNARY(isinf, tg_is_inf(x)) TG_UNARY(isfinite, tg_is_finite(x))
TG_UNARY(signbit, TG_MATH(x < 0 || 1 / x < 0, x))
TG_UNARY(exp2, TG_MATH(2^x, x))
TG_UNARY(cbrt, TG_MATH(sign(x) * abs(x)^(1 / 3), x))
TG_UNARY(tgamma, TG_MATH(x == 0 ? 1 / x : x < 0 && x == floor(x) ? inf - inf
                        : (x > 0 ? 1 : sign(sin(pi * x))) * exp(lgamma(x)), x))
TG_UNARY(trunc, TG_MATH(x < 0 ? ceil(x) : floor(x), x))
TG_UNARY(round, TG_MATH(abs(x - round(x)) == 0.5 ? stop_gradient(x) + sign(x) / 2 : round(x), x))
TG_BINARY(pow, tg_pow(x, y)) TG_BINARY(atan2, tg_atan2(x, y))
TG_BINARY(fmax, TG_MATH(x < y || is_nan(x) ? y : x, x, y))
TG_BINARY(fmin, TG_MATH(x > y || is_nan(x) ? y : x, x, y))
TG_BINARY(fdim, TG_MATH(relu(x - y), x, y))
TG_BINARY(fmod, TG_MATH(x < 0 ? -mod(-x, abs(y)) : mod(x, abs(y)), x, y))
TG_BINARY(copysign, TG_MATH(y < 0 || 1 / y < 0 ? -abs(x) : abs(x), x, y))
TG_BINARY(hypot, TG_MATH(abs(complex(x, y)), x, y))
inline Tensor fma(const Tensor &x, const Tensor &y, const Tensor &z) { return x * y + z; }
/* clang-format on */

#undef TG_OPERATOR
#undef TG_ARITHMETIC
#undef TG_UNARY
#undef TG_BINARY
#undef TG_CMATH

/* Element by element, so both sides are computed. Beside a bool, a Tensor is one too. */
template <typename T> std::enable_if_t<detail::is_tensor<T>, Tensor> operator&&(const T &a, const T &b)
{
    return detail::own(tg_logical_and(a, b));
}

template <typename T> std::enable_if_t<detail::is_tensor<T>, Tensor> operator||(const T &a, const T &b)
{
    return detail::own(tg_logical_or(a, b));
}

/* ---- Bundles: a Tensor, or an array, pair or tuple of bundles ---- */

namespace detail
{
template <typename T, typename = void> constexpr bool has_parts = false;
template <typename T> constexpr bool has_parts<T, std::void_t<decltype(std::tuple_size<T>::value)>> = true;

template <typename Bundle, typename = void> struct Shape {
    using type = Tensor; /* for what converts to one, too */
    static constexpr size_t count = 1;
    static void put(const Tensor &x, tg_tensor **&next, bool to_scope)
    {
        *next++ = to_scope ? x.to_scope() : static_cast<tg_tensor *>(x);
    }
    static Tensor take(tg_tensor *const *&next, tg_claim claim) { return {*next++, claim}; }
};

template <typename Bundle, typename Indices> struct Parts;
template <typename Bundle, size_t... I> struct Parts<Bundle, std::index_sequence<I...>> {
    template <size_t Index> using Part = Shape<std::tuple_element_t<Index, Bundle>>;
    using type = Bundle;
    static constexpr size_t count = (size_t{0} + ... + Part<I>::count);
    static void put([[maybe_unused]] const Bundle &xs, [[maybe_unused]] tg_tensor **&next,
                    [[maybe_unused]] bool to_scope)
    {
        (Part<I>::put(std::get<I>(xs), next, to_scope), ...);
    }
    static Bundle take([[maybe_unused]] tg_tensor *const *&next, [[maybe_unused]] tg_claim claim)
    {
        return {Part<I>::take(next, claim)...};
    }
};

template <typename Bundle>
struct Shape<Bundle, std::enable_if_t<has_parts<Bundle>>>
    : Parts<Bundle, std::make_index_sequence<std::tuple_size_v<Bundle>>> {
};

template <> struct Shape<void> : Shape<std::tuple<>> {
};

template <typename Bundle> using bundle_of = typename Shape<std::decay_t<Bundle>>::type;
template <typename Bundle> constexpr int count_of = static_cast<int>(Shape<Bundle>::count);

/* With a spare place, so that it is never empty. */
template <typename Bundle> using Handles = std::array<tg_tensor *, Shape<Bundle>::count + 1>;

template <typename Bundle> Handles<Bundle> handles_of(const Bundle &xs)
{
    Handles<Bundle> handles{};
    tg_tensor **next = handles.data();
    Shape<Bundle>::put(xs, next, false);
    return handles;
}

template <typename Bundle> bundle_of<Bundle> take(tg_tensor *const *handles, tg_claim claim)
{
    return Shape<Bundle>::take(handles, claim);
}

template <typename F, typename Arguments>
using result_of = std::decay_t<decltype(std::apply(std::declval<F &>(), std::declval<Arguments>()))>;

/* These pass for C's callbacks, with an F as their context. */
template <typename F, typename Arguments>
tg_status call_step(tg_tensor *const *inputs, tg_tensor **outputs, void *f)
{
    using Result = result_of<F, Arguments>;
    if constexpr (std::is_void_v<Result>)
        std::apply(*static_cast<F *>(f), take<Arguments>(inputs, TG_CLAIM_NONE));
    else
        Shape<Result>::put(std::apply(*static_cast<F *>(f), take<Arguments>(inputs, TG_CLAIM_NONE)), outputs,
                           true);
    return TG_OK;
}

template <typename F, typename Arguments> tg_tensor *call(tg_tensor *const *inputs, void *f)
{
    return Tensor(std::apply(*static_cast<F *>(f), take<Arguments>(inputs, TG_CLAIM_NONE))).to_scope();
}

template <typename F> tg_tensor *call_unary(tg_tensor *x, void *f)
{
    return call<F, std::tuple<Tensor>>(&x, f);
}

template <typename Signature> struct SignatureOf;
template <typename Signature> struct SignatureOf<std::function<Signature>> {
    using type = Signature;
};
} // namespace detail

/* ---- Functions of lambdas. An x may be a bundle, and then so is its gradient. ---- */

/* f(x), and the gradient of its sum. */
template <typename F, typename X> std::pair<Tensor, detail::bundle_of<X>> value_and_grad(F f, const X &x)
{
    using Bundle = detail::bundle_of<X>;
    const Bundle &given = x;
    tg_tensor *value = nullptr;
    detail::Handles<Bundle> gradients;
    check(tg_value_and_grads(detail::call<F, std::tuple<Bundle>>, &f, detail::handles_of(given).data(),
                             detail::count_of<Bundle>, TG_NO_TENSOR, &value, gradients.data()));
    return {detail::own(value), detail::take<Bundle>(gradients.data(), TG_CLAIM_ALWAYS)};
}

template <typename F, typename X> detail::bundle_of<X> grad(F f, const X &x)
{
    return value_and_grad(std::move(f), x).second;
}

template <typename F> Tensor jacobian(F f, const Tensor &x)
{
    return detail::own(tg_jacobian(detail::call_unary<F>, &f, x));
}

template <typename F> Tensor hessian(F f, const Tensor &x)
{
    return detail::own(tg_hessian(detail::call_unary<F>, &f, x));
}

/* body(carry, x) gives the next carry, or a pair of that and a y. The result is the last carry, or a pair of
 * that and the stacked ys. In place of the xs, a length calls body(carry). */
template <typename F, typename Carry, typename Xs>
auto scan(F body, const Carry &carry, const Xs &xs, tg_scan_options options = {})
{
    using State = detail::bundle_of<Carry>;
    using Arguments =
        std::conditional_t<std::is_integral_v<Xs>, std::tuple<State>, std::tuple<State, detail::bundle_of<Xs>>>;
    using Result = detail::result_of<F, Arguments>;
    constexpr int carries = detail::count_of<State>;
    static_assert(detail::count_of<Result> >= carries, "the body must give the whole carry");
    const Arguments given = [&] {
        if constexpr (std::is_integral_v<Xs>)
            return options.length = static_cast<int64_t>(xs), Arguments(carry);
        else
            return Arguments(carry, xs);
    }();
    auto inputs = detail::handles_of(given);
    detail::Handles<Result> outputs{};
    for (size_t i = 0; i < detail::Shape<State>::count; i++) outputs[i] = inputs[i];
    check(tg_scan(detail::call_step<F, Arguments>, &body, outputs.data(), carries, inputs.data() + carries,
                  detail::count_of<Arguments> - carries, outputs.data() + carries,
                  detail::count_of<Result> - carries, &options));
    return detail::take<Result>(outputs.data(), TG_CLAIM_ALWAYS);
}

/* One step of an optimizer on the loss that f() gives. Returns the loss from before it. */
template <typename F> double minimize(tg_optimizer *optimizer, F f)
{
    double loss = 0;
    check(tg_minimize_function(optimizer, detail::call<F, std::tuple<>>, &f, &loss));
    return loss;
}

/* tg_compile of a lambda that takes and gives bundles, or gives nothing. Converts to tg_program *. */
template <typename Signature> class Program;

template <typename Result, typename... Inputs> class Program<Result(Inputs...)>
{
    using Function = std::function<Result(Inputs...)>;
    using Arguments = std::tuple<detail::bundle_of<Inputs>...>;

public:
    explicit Program(Function f)
        : f_(std::make_unique<Function>(std::move(f))),
          program_(tg_compile(detail::call_step<Function, Arguments>, f_.get(), detail::count_of<Arguments>,
                              detail::count_of<Result>))
    {
    }

    auto operator()(const detail::bundle_of<Inputs> &...inputs) const
    {
        detail::Handles<Result> outputs;
        check(tg_run(program_, detail::handles_of(Arguments(inputs...)).data(), outputs.data()));
        if constexpr (!std::is_void_v<Result>) return detail::take<Result>(outputs.data(), TG_CLAIM_ALWAYS);
    }

    operator tg_program *() const noexcept { return program_; }

private:
    std::unique_ptr<Function> f_;
    Owner<tg_program, tg_program_free> program_;
};

template <typename F> Program(F f) -> Program<typename detail::SignatureOf<decltype(std::function(f))>::type>;

/* ---- The solvers. slope takes t and y, and the other functions z. ---- */

template <typename F>
Tensor solve_ode(F slope, const Tensor &y0, const Tensor &times, const tg_ode_options &options = {})
{
    return detail::own(tg_solve_ode(detail::call<F, std::tuple<Tensor, Tensor>>, &slope, y0, times, &options));
}

template <typename F> Tensor find_root(F residual, const Tensor &guess, const tg_solver_options &options = {})
{
    return detail::own(tg_find_root(detail::call_unary<F>, &residual, guess, &options));
}

template <typename F>
Tensor least_squares(F residuals, const Tensor &guess, const tg_solver_options &options = {})
{
    return detail::own(tg_least_squares(detail::call_unary<F>, &residuals, guess, &options));
}

template <typename F>
Tensor conjugate_gradient(F multiply, const Tensor &b, const tg_solver_options &options = {})
{
    return detail::own(tg_conjugate_gradient(detail::call_unary<F>, &multiply, b, &options));
}

} // namespace tg

#endif
