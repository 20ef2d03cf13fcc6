/* What the export benchmark and its peer share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EXPORT_NAME "requests_total"
#define EXPORT_KEY_SIZE 40

void export_key(char key[EXPORT_KEY_SIZE], size_t number);
int64_t export_value(size_t number);

typedef void export_writer(void *context, const char *path);

/* NULL without prometheus-cpp. */
void *export_peer_open(size_t keys);
export_writer export_peer_write;
void export_peer_close(void *peer);

#ifdef __cplusplus
}
#endif
