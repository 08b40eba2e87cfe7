/* Fits Lotka and Volterra's model to noisy counts of prey and predators: least squares around an ODE, with the
 * four rates and the two first counts as unknowns.
 *
 *     predator_prey [FILE.svg]      also plots the counts and the fit
 */
#include <tapegrad.h>

#define YEARS 15.0
#define NOISE 0.1

enum { RATES = 4, SPECIES = 2, COUNTS = 46, DRAWN = 301 };

static tg_tensor *growth(tg_tensor *const *time_and_y, void *rates)
{
    tg_tensor *prey = tg_at(time_and_y[1], 0), *predators = tg_at(time_and_y[1], 1), *k = rates;
    return TG_MATH(stack(prey * (k[0] - k[1] * predators), predators * (k[3] * prey - k[2])), prey, predators, k);
}

/* At evenly spaced times, as [count, SPECIES]. */
static tg_tensor *populations(tg_tensor *unknowns, int count)
{
    return tg_solve_ode(growth, tg_rows(unknowns, 0, RATES), tg_rows(unknowns, RATES, SPECIES),
                        tg_linspace(TG_FLOAT64, 0, YEARS, count), NULL);
}

/* In logarithms the unknowns stay positive, and the noise is even. */
static tg_tensor *misfit(tg_tensor *logarithms, void *counts)
{
    return tg_log(tg_div(populations(tg_exp(logarithms), COUNTS), counts));
}

/* A dot for each count and a line for the fit. */
static bool plot(const char *path, tg_tensor *counts, tg_tensor *fit)
{
    static const char *const names[] = {"prey", "predators"}, *const colours[] = {"#0072b2", "#d55e00"};
    FILE *file = fopen(path, "w");
    if (!file) return false;
    const double *dots = tg_data(counts), *line = tg_data(fit);
    double unit = 250 / tg_item(tg_max(counts, TG_ALL_AXES));
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='-20 -300 640 330' font-family='sans-serif'>\n"
            "<path d='M0 -270V0H600' fill='none' stroke='#000'/><text x='600' y='20' text-anchor='end'>%g "
            "years</text>\n",
            YEARS);
    for (int s = 0; s < SPECIES; s++) {
        fprintf(file, "<g fill='%s'><text x='%d' y='-280'>%s</text>\n", colours[s], 60 * s, names[s]);
        for (int i = 0; i < COUNTS; i++)
            fprintf(file, "<circle cx='%.1f' cy='%.1f' r='3'/>\n", 600.0 * i / (COUNTS - 1),
                    -unit * dots[i * SPECIES + s]);
        fprintf(file, "<polyline fill='none' stroke='%s' points='", colours[s]);
        for (int i = 0; i < DRAWN; i++)
            fprintf(file, "%.1f,%.1f ", 600.0 * i / (DRAWN - 1), -unit * line[i * SPECIES + s]);
        fputs("'/></g>\n", file);
    }
    fputs("</svg>\n", file);
    return fclose(file) == 0;
}

int main(int argc, char **argv)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_generator *generator = tg_generator_new(1);
    tg_tensor *truth = tg_from_doubles(TG_DIMS(RATES + SPECIES), (double[]){1.1, 0.4, 0.8, 0.2, 8, 1.5});
    tg_tensor *counts =
        tg_mul(populations(truth, COUNTS),
               tg_exp(tg_random_normal(generator, TG_FLOAT64, TG_DIMS(COUNTS, SPECIES), 0, NOISE)));

    tg_tensor *guess = tg_concat((tg_tensor *[]){TG_VECTOR(1, 0.3F, 1, 0.3F), tg_at(counts, 0)}, 2, 0);
    tg_tensor *found = tg_exp(tg_least_squares(misfit, counts, tg_log(guess), NULL));
    printf("true:  "), tg_print(truth);
    printf("found: "), tg_print(found);
    bool is_right = tg_item(TG_MATH(max(abs(found / truth - 1)), found, truth)) < NOISE;
    bool is_plotted = argc < 2 || plot(argv[1], counts, populations(found, DRAWN));
    if (!is_plotted) perror(argv[1]);

    tg_generator_free(generator);
    tg_scope_end();
    return is_right && is_plotted ? 0 : 1;
}
