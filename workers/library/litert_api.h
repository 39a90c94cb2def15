/* The part of libLiteRt.so's C API that the worker calls, as it has been since LiteRT 2.1.6. */
#ifndef LITERT_API_H
#define LITERT_API_H

#include "tflite.h"

enum { CPU = 1, GPU = 2, NPU = 4 };
enum { TO_READ, TO_WRITE };
enum { PER_TENSOR = 1, HOST_MEMORY = 1, LAYOUT_RANK = 8 };
/* The keys of an environment's options, and the kinds of their values. */
enum { COMPILER_FOLDER = 0, DISPATCH_FOLDER = 1, ACCELERATOR_FOLDER = 22, ACCELERATORS = 24 };
enum { INTEGER = 2, TEXT = 8 };

typedef struct {
    int key;
    struct {
        int kind;
        union {
            int64_t integer;
            const char *text;
        };
    } value;
} Option;

typedef struct {
    unsigned rank : 7, has_strides : 1;
    int32_t sizes[LAYOUT_RANK], strides[LAYOUT_RANK];
} Layout;

typedef struct {
    int element;
    Layout layout;
} TensorType;

typedef struct {
    float scale;
    int64_t zero_point;
} Quantization;

/* Every object of the API is known by a pointer. */
typedef void *Handle;
typedef int MakeDelegate(Handle, Handle, Handle, Handle, Handle *);

/* All give a status, which means nothing for those that destroy. */
#define FUNCTIONS(each)                                                                     \
    each(CreateEnvironment, (int, const Option *, Handle *))                                \
    each(GetAccelerator, (Handle, size_t, Handle *))                                        \
    each(CreateAccelerator, (Handle *))                                                     \
    each(SetAcceleratorGetName, (Handle, int (*)(Handle, const char **)))                   \
    each(SetAcceleratorGetVersion, (Handle, int (*)(Handle, int[3])))                       \
    each(SetAcceleratorGetHardwareSupport, (Handle, int (*)(Handle, int *)))                \
    each(SetDelegateFunction, (Handle, MakeDelegate *))                                     \
    each(RegisterAccelerator, (Handle, Handle, void *, void (*)(void *)))                   \
    each(WrapDelegate, (Delegate *, void (*)(Delegate *), Handle *))                        \
    each(CreateModelFromFile, (Handle, const char *, Handle *))                             \
    each(GetModelSubgraph, (Handle, size_t, Handle *))                                      \
    each(GetNumModelSignatures, (Handle, size_t *))                                         \
    each(GetModelSignature, (Handle, size_t, Handle *))                                     \
    each(GetSignatureSubgraph, (Handle, Handle *))                                          \
    each(GetNumSubgraphInputs, (Handle, size_t *))                                          \
    each(GetNumSubgraphOutputs, (Handle, size_t *))                                         \
    each(GetSubgraphInput, (Handle, size_t, Handle *))                                      \
    each(GetSubgraphOutput, (Handle, size_t, Handle *))                                     \
    each(GetTensorName, (Handle, const char **))                                            \
    each(GetTensorIndex, (Handle, uint32_t *))                                              \
    each(GetRankedTensorType, (Handle, TensorType *))                                       \
    each(GetQuantizationTypeId, (Handle, int *))                                            \
    each(GetPerTensorQuantization, (Handle, Quantization *))                                \
    each(CreateOptions, (Handle *))                                                         \
    each(SetOptionsHardwareAccelerators, (Handle, int))                                     \
    each(CreateOpaqueOptions, (const char *, void *, void (*)(void *), Handle *))           \
    each(AddOpaqueOptions, (Handle, Handle))                                                \
    each(CreateCompiledModel, (Handle, Handle, Handle, Handle *))                           \
    each(CompiledModelResizeInputTensor, (Handle, size_t, size_t, const int *, size_t))     \
    each(GetCompiledModelInputTensorLayout, (Handle, size_t, size_t, Layout *))             \
    each(GetCompiledModelOutputTensorLayouts, (Handle, size_t, size_t, Layout *, bool))     \
    each(GetCompiledModelInputBufferRequirements, (Handle, size_t, size_t, Handle *))       \
    each(GetCompiledModelOutputBufferRequirements, (Handle, size_t, size_t, Handle *))      \
    each(CreateManagedTensorBufferFromRequirements, (Handle, const TensorType *, Handle, Handle *)) \
    each(CreateManagedTensorBuffer, (Handle, int, const TensorType *, size_t, Handle *))    \
    each(LockTensorBuffer, (Handle, void **, int))                                          \
    each(UnlockTensorBuffer, (Handle))                                                      \
    each(RunCompiledModel, (Handle, size_t, size_t, Handle *, size_t, Handle *))            \
    each(DestroyTensorBuffer, (Handle))                                                     \
    each(DestroyCompiledModel, (Handle))                                                    \
    each(DestroyOptions, (Handle))                                                          \
    each(DestroyModel, (Handle))

#define DECLARE(name, parameters) int(*name) parameters;
extern struct Litert { FUNCTIONS(DECLARE) } litert;

/* Fills `litert` and gives the library's version, or NULL if it has no such API. */
const char *find_litert(void);
void check_status(const char *name, int status);
#define CALL(name, ...) check_status(#name, litert.name(__VA_ARGS__))

/* The one environment, in which a model meets `observer`, and `external` unless that is NULL. */
Handle environment_for(int hardware, Delegate *observer, Delegate *external);

#endif
