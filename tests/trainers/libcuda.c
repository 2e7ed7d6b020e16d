/* The calls of NVIDIA's driver that say what is free, with its rules and its error codes. */
#include <stddef.h>

enum { SUCCESS = 0, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };

size_t free_bytes[2]; /* of each visible card */
int retained, pushed;
static size_t *current;

int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return ordinal < 2 ? SUCCESS : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(size_t **context, int device) {
  *context = &free_bytes[device];
  retained++;
  return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  retained--;
  return SUCCESS;
}

int cuCtxPushCurrent_v2(size_t *context) {
  current = context;
  pushed++;
  return SUCCESS;
}

int cuCtxPopCurrent_v2(size_t **context) {
  *context = current;
  current = NULL;
  pushed--;
  return SUCCESS;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
  if (!current) return INVALID_CONTEXT;
  *free = *current;
  *total = (size_t)80e9;
  return SUCCESS;
}
