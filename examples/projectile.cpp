/* A simulation that was written for double is differentiated unchanged, with its loop. Its slope leads to the
 * angle at which a ball flies farthest through the air. */
#include <cmath>
#include <cstdio>
#include <tapegrad.hpp>

template <typename T> T range_of(T angle)
{
    const double speed = 30, drag = 0.02, gravity = 9.81, h = 0.01;
    T x = 0, y = 0, vx = speed * cos(angle), vy = speed * sin(angle);
    while (y + h * vy >= 0) {
        x += h * vx;
        y += h * vy;
        T braking = drag * sqrt(vx * vx + vy * vy);
        vx -= h * braking * vx;
        vy -= h * (braking * vy + gravity);
    }
    return x - y * vx / vy; /* the last step ends at the ground */
}

int main()
try {
    tg::Scope scope;
    tg::Tensor angle = tg_fill(TG_FLOAT64, TG_NO_DIMS, 0.3);
    for (int step = 0; step < 20; step++) angle += 0.005 * tg::grad(range_of<tg::Tensor>, angle);
    double best = angle.item(), range = range_of(best);
    std::printf("farthest at %.3f radians: %.2f m\n", best, range);
    return range > range_of(best - 0.01) && range > range_of(best + 0.01) ? 0 : 1;
} catch (const tg::Error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
