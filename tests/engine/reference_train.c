/* Losses, schedules and optimisers. */
#include "tests/engine/reference.h"

#include <math.h>
#include <string.h>

ref_point ref_loss(nn_loss loss, double output, double truth)
{
    const ref_point nothing = {0, 0, INFINITY};
    double d = output - truth, sign = (d > 0) - (d < 0);
    if (loss == NN_CROSS_ENTROPY)
        return truth == 0 ? nothing : (ref_point){-truth * log(output), -truth / output, INFINITY};
    if (loss == NN_L1)
        return (ref_point){fabs(d), sign, fabs(d)};
    if (loss == NN_SMOOTH_L1 && fabs(d) >= 1)
        return (ref_point){2 * fabs(d) - 1, 2 * sign, INFINITY};
    if (loss == NN_MASKED && truth == -1234)
        return nothing;
    return (ref_point){d * d, 2 * d, INFINITY};
}

static double schedule_factor(const nn_schedule *s, double k)
{
    double product = 1;
    if (k < s->burn_in)
        return pow(k / s->burn_in, s->power);
    switch (s->type) {
    case NN_SCHEDULE_STEP:
        return pow(s->scale, floor(k / s->step));
    case NN_SCHEDULE_STEPS:
        for (size_t i = 0; i < s->count; i++)
            product *= s->milestones[i] <= k ? s->scales[i] : 1;
        return product;
    case NN_SCHEDULE_EXP:
        return pow(s->gamma, k);
    case NN_SCHEDULE_POLY:
        return k >= s->steps ? 0 : pow(1 - k / s->steps, s->power);
    case NN_SCHEDULE_SIGMOID:
        return 1 / (1 + exp(s->gamma * (k - s->step)));
    case NN_SCHEDULE_COSINE:
        return k >= s->steps ? 0 : (1 + cos(M_PI * k / s->steps)) / 2;
    default:
        return 1;
    }
}

double ref_rate(const nn_settings *settings, int64_t k)
{
    return settings->optimizer.lr * schedule_factor(&settings->schedule, k);
}

/* What turns the summed gradients into their mean, clipped. */
static double gradient_factor(const ref_model *model, double clip_norm)
{
    double squares = 0;
    for (size_t t = 0; t < model->tensor_count; t++)
        for (size_t i = 0; model->tensors[t].info.trainable && i < model->tensors[t].info.count; i++)
            squares += pow(model->tensors[t].grad[i] / model->gradient_rows, 2);
    return (clip_norm > 0 ? fmin(1, clip_norm / (sqrt(squares) + 1e-6)) : 1) / model->gradient_rows;
}

static void update_tensor(ref_tensor *tensor, const nn_optimizer *o, double factor, int64_t step)
{
    double *w = tensor->slot[NN_VALUES], *m = tensor->slot[NN_MOMENT1], *v = tensor->slot[NN_MOMENT2];
    double decay = tensor->info.rank > 1 ? o->decay : 0;
    double unbias1 = 1 - pow(o->beta1, step), unbias2 = 1 - pow(o->beta2, step);
    for (size_t i = 0; i < tensor->info.count; i++) {
        double g = tensor->grad[i] * factor;
        if (o->type == NN_ADAMW)
            w[i] *= 1 - o->lr * decay;
        else
            g += decay * w[i];
        if (o->type == NN_SGD) {
            m[i] = o->momentum * m[i] + g;
            w[i] -= o->lr * m[i];
        } else {
            m[i] = o->beta1 * m[i] + (1 - o->beta1) * g;
            v[i] = o->beta2 * v[i] + (1 - o->beta2) * g * g;
            w[i] -= o->lr * m[i] / unbias1 / (sqrt(v[i] / unbias2) + o->eps);
        }
    }
}

/* The gradient of mu / 2 * |w - anchor|^2, once for each row. */
static void add_proximal_term(ref_tensor *tensor, double mu, size_t rows)
{
    const double *w = tensor->slot[NN_VALUES];
    if (!tensor->anchor)
        tensor->anchor =
            memcpy(check_alloc(tensor->info.count, sizeof *w), w, tensor->info.count * sizeof *w);
    for (size_t i = 0; i < tensor->info.count; i++)
        tensor->grad[i] += rows * mu * (w[i] - tensor->anchor[i]);
}

void ref_update(ref_model *model, const nn_optimizer *figures)
{
    const nn_settings *settings = &model->spec.network.settings;
    nn_optimizer optimizer = figures ? *figures : settings->optimizer;
    optimizer.type = settings->optimizer.type;
    model->step++;
    model->optimizer_step++;
    if (!figures)
        optimizer.lr = ref_rate(settings, model->step);
    for (size_t t = 0; model->spec.proximal > 0 && t < model->tensor_count; t++)
        add_proximal_term(&model->tensors[t], model->spec.proximal, model->gradient_rows);
    double factor = gradient_factor(model, optimizer.clip_norm);
    for (size_t t = 0; t < model->tensor_count; t++) {
        ref_tensor *tensor = &model->tensors[t];
        if (tensor->info.trainable)
            update_tensor(tensor, &optimizer, factor, model->optimizer_step);
        memset(tensor->grad, 0, tensor->info.count * sizeof(double));
    }
    model->gradient_rows = 0;
}

void ref_configure(ref_model *model, const nn_settings *settings)
{
    nn_settings *current = &model->spec.network.settings;
    if ((current->optimizer.type == NN_SGD) != (settings->optimizer.type == NN_SGD)) {
        model->optimizer_step = 0;
        for (size_t t = 0; t < model->tensor_count; t++)
            for (int slot = NN_MOMENT1; slot <= NN_MOMENT2; slot++)
                memset(model->tensors[t].slot[slot], 0, model->tensors[t].info.count * sizeof(double));
    }
    *current = *settings;
}
