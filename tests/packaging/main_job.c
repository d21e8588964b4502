/* A user's program, built against an installed libsealnet: trains XOR, saves the model, loads it into a
 * second session, and prints the versions and that session's answers. */
#include <sealnet.h>
#include <stdio.h>
#include <stdlib.h>

static const char network[] =
    "{\"network\": {\"input\": [2], \"seed\": 1, \"optimizer\": {\"type\": \"adam\", \"lr\": 0.1}},"
    " \"layers\": [{\"type\": \"dense\", \"outputs\": 16, \"activation\": \"tanh\"},"
    "              {\"type\": \"dense\", \"outputs\": 2}, {\"type\": \"softmax\"}]}";
static const float rows[] = {0, 0, 0, 1, 1, 0, 1, 1};
static const size_t shape[] = {4, 2};
static const int32_t labels[] = {0, 1, 1, 0};

static sealnet_client *client;

static void must(sealnet_status status)
{
    if (status == SEALNET_OK)
        return;
    fprintf(stderr, "main_job: %s\n", sealnet_error_message(client));
    exit(EXIT_FAILURE);
}

static sealnet_request *request_with_rows(void)
{
    sealnet_request *request = sealnet_request_new();
    sealnet_request_tensor(request, "input", SEALNET_F32, 2, shape, rows);
    return request;
}

int main(void)
{
    sealnet_request *lesson = request_with_rows(), *question = request_with_rows();
    sealnet_session *trained, *loaded;
    sealnet_reply *info, *model, *answer;
    size_t size, count;

    client = sealnet_client_new();
    must(sealnet_info(client, &info));
    printf("header %s library %s daemon %s\n", SEALNET_VERSION, sealnet_version(),
           sealnet_reply_string(info, "version"));

    sealnet_request_labels(lesson, labels, 4);
    must(sealnet_session_create(client, network, &trained, NULL));
    for (int step = 0; step < 50; step++)
        must(sealnet_step(trained, lesson, NULL));
    must(sealnet_save_model(trained, &model));

    const void *file = sealnet_reply_bytes(model, &size);
    must(sealnet_session_create(client, NULL, &loaded, NULL));
    must(sealnet_load_model(loaded, file, size, NULL));
    must(sealnet_predict(loaded, question, &answer));
    const int32_t *predicted = sealnet_reply_labels(answer, "labels", &count);
    for (size_t i = 0; i < count; i++)
        printf("%d", predicted[i]);
    putchar('\n');

    sealnet_reply_free(answer);
    sealnet_reply_free(model);
    sealnet_reply_free(info);
    sealnet_session_free(loaded);
    sealnet_session_free(trained);
    sealnet_request_free(question);
    sealnet_request_free(lesson);
    sealnet_client_free(client);
    return EXIT_SUCCESS;
}
