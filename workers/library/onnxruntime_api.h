/* The part of ONNX Runtime's C API that the worker calls. */
#ifndef ONNXRUNTIME_API_H
#define ONNXRUNTIME_API_H

#include "worker.h"

/* The first version with all of these functions. Later releases keep its table as it is. */
enum { API_VERSION = 12, WARNINGS = 2 };
enum { TENSOR = 1, SEQUENCE = 2, MAP = 3 };

/* Every object of the API is known by a pointer, and a status is NULL unless it is an error. */
typedef void *Handle;

/* With their places in the API's table. */
#define FUNCTIONS(each)                                                                             \
    each(2, const char *, GetErrorMessage, (Handle))                                                \
    each(3, Handle, CreateEnv, (int, const char *, Handle *))                                       \
    each(7, Handle, CreateSession, (Handle, const char *, Handle, Handle *))                        \
    each(9, Handle, Run, (Handle, Handle, const char **, Handle *, size_t, const char **, size_t, Handle *)) \
    each(10, Handle, CreateSessionOptions, (Handle *))                                              \
    each(14, Handle, EnableProfiling, (Handle, const char *))                                       \
    each(23, Handle, SetSessionGraphOptimizationLevel, (Handle, int))                               \
    each(24, Handle, SetIntraOpNumThreads, (Handle, int))                                           \
    each(30, Handle, SessionGetInputCount, (Handle, size_t *))                                      \
    each(31, Handle, SessionGetOutputCount, (Handle, size_t *))                                     \
    each(33, Handle, SessionGetInputTypeInfo, (Handle, size_t, Handle *))                           \
    each(34, Handle, SessionGetOutputTypeInfo, (Handle, size_t, Handle *))                          \
    each(36, Handle, SessionGetInputName, (Handle, size_t, Handle, char **))                        \
    each(37, Handle, SessionGetOutputName, (Handle, size_t, Handle, char **))                       \
    each(48, Handle, CreateTensorAsOrtValue, (Handle, const int64_t *, size_t, int, Handle *))      \
    each(51, Handle, GetTensorMutableData, (Handle, void **))                                       \
    each(55, Handle, CastTypeInfoToTensorInfo, (Handle, Handle *))                                  \
    each(56, Handle, GetOnnxTypeFromTypeInfo, (Handle, int *))                                      \
    each(60, Handle, GetTensorElementType, (Handle, int *))                                         \
    each(61, Handle, GetDimensionsCount, (Handle, size_t *))                                        \
    each(62, Handle, GetDimensions, (Handle, int64_t *, size_t))                                    \
    each(63, Handle, GetSymbolicDimensions, (Handle, const char **, size_t))                        \
    each(65, Handle, GetTensorTypeAndShape, (Handle, Handle *))                                     \
    each(67, Handle, GetValueType, (Handle, int *))                                                 \
    each(76, Handle, AllocatorFree, (Handle, void *))                                               \
    each(78, Handle, GetAllocatorWithDefaultOptions, (Handle *))                                    \
    each(80, Handle, GetValue, (Handle, int, Handle, Handle *))                                     \
    each(81, Handle, GetValueCount, (Handle, size_t *))                                             \
    each(93, void, ReleaseStatus, (Handle))                                                         \
    each(95, void, ReleaseSession, (Handle))                                                        \
    each(96, void, ReleaseValue, (Handle))                                                          \
    each(98, void, ReleaseTypeInfo, (Handle))                                                       \
    each(99, void, ReleaseTensorTypeAndShapeInfo, (Handle))                                         \
    each(100, void, ReleaseSessionOptions, (Handle))                                                \
    each(104, Handle, CastTypeInfoToSequenceTypeInfo, (Handle, Handle *))                           \
    each(107, Handle, GetSequenceElementType, (Handle, Handle *))                                   \
    each(110, Handle, SessionEndProfiling, (Handle, Handle, char **))                               \
    each(124, Handle, AddFreeDimensionOverrideByName, (Handle, const char *, int64_t))              \
    each(125, Handle, GetAvailableProviders, (char ***, int *))                                     \
    each(130, Handle, AddSessionConfigEntry, (Handle, const char *, const char *))                  \
    each(216, Handle, SessionOptionsAppendExecutionProvider, (Handle, const char *, char **, char **, size_t))

#endif
