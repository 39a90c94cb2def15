// How TFLite Micro is wired to boardcheck.c, as an Arduino sketch. On another platform, change the
// lines that name Serial and micros.
//
// This file has not been compiled against TFLite Micro's headers or an Arduino core. The firmware
// that boardcheck's own tests build and run is in tests/firmware.

#include <Arduino.h>

#include "boardcheck.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/schema/schema_generated.h"

// Releases of TFLite Micro differ in which of the two holds its classes.
namespace tflite::micro {}
using namespace tflite;
using namespace tflite::micro;

// From `xxd -i model.tflite`, with `alignas(16) extern const` before the array.
extern const unsigned char model_tflite[];
extern unsigned int model_tflite_len;

alignas(16) static uint8_t arena[32 * 1024];
static MicroMutableOpResolver<5> operators;
static MicroInterpreter *interpreter;
// `verify` cuts pieces that have more than one of each.
static constexpr size_t kMaxTensors = 8;
static boardcheck_tensor inputs[kMaxTensors], outputs[kMaxTensors];
static boardcheck_device device;

// Returns why the model cannot run, if it cannot.
static const char *load_model() {
    operators.AddConv2D();
    operators.AddMaxPool2D();
    operators.AddReshape();
    operators.AddFullyConnected();
    operators.AddSoftmax();
    static MicroInterpreter loaded(GetModel(model_tflite), operators, arena, sizeof arena);
    interpreter = &loaded;
    if (loaded.AllocateTensors() != kTfLiteOk) return "an operator is missing, or the arena is too small";
    if (loaded.inputs_size() > kMaxTensors || loaded.outputs_size() > kMaxTensors) return "too many tensors";

    device.inputs = inputs, device.input_count = loaded.inputs_size();
    device.outputs = outputs, device.output_count = loaded.outputs_size();
    for (size_t i = 0; i < device.input_count; i++) {
        inputs[i] = {loaded.input(i)->data.data, loaded.input(i)->bytes};
    }
    for (size_t i = 0; i < device.output_count; i++) {
        outputs[i] = {loaded.output(i)->data.data, loaded.output(i)->bytes};
    }
    // Loading can take more than arena_used_bytes(), so this is the size that is known to do.
    device.arena_bytes = sizeof arena;
    return nullptr;
}

void setup() {
    Serial.begin(115200);
    device.read = []() -> int { return Serial.read(); };
    device.write = [](const uint8_t *bytes, size_t count) { Serial.write(bytes, count); };
    device.receive_buffer = 63;
    device.clock = []() -> uint32_t { return micros(); };
    device.clock_hz = 1000000;
    device.infer = []() -> int { return interpreter->Invoke(); };
    device.reset_state = []() -> int { return interpreter->Reset(); };
    device.model = model_tflite;
    device.model_bytes = model_tflite_len;
    device.version = "digits 1.0";
    device.refusal = load_model();
    boardcheck_start(&device);
}

void loop() { boardcheck_poll(); }
