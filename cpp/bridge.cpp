// The calls into Arm NN, with a guard on each one that differs between its versions.
#include "boardcheck/cpp/bridge.h"
#include "boardcheck/cpp/child.h"
#include "boardcheck/src/target/runtime/armnn/bridge.rs.h"

#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <armnn/ArmNN.hpp>
#include <armnn/Logging.hpp>
#ifdef HAVE_TFLITE_PARSER
#include <armnnTfLiteParser/ITfLiteParser.hpp>
#endif
#ifdef HAVE_ONNX_PARSER
#include <armnnOnnxParser/IOnnxParser.hpp>
#endif

#if ARMNN_MAJOR_VERSION < 22
#error "boardcheck needs Arm NN 20.08 or later"
#endif
#define HAS_THREAD_COUNT (ARMNN_MAJOR_VERSION >= 24)     // from 21.02
#define HAS_CONSTANT_INPUTS (ARMNN_MAJOR_VERSION >= 27)  // from 21.11
#define HAS_ONNX_INPUT_SHAPES (ARMNN_MAJOR_VERSION >= 27)
#define HAS_BF16_REDUCTION (ARMNN_MAJOR_VERSION < 31)    // until 22.08
#define HAS_OPAQUE_OPTIONS (ARMNN_MAJOR_VERSION >= 33)   // from 23.08

namespace boardcheck {
namespace {

// Never destroyed: a runtime's end unloads the plug-ins, whose threads may still be alive.
armnn::IRuntime *runtime = nullptr;

std::string text(rust::Slice<const uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }

class RustSink final : public armnn::LogSink {
  void Consume(const std::string &line) override { log_line(rust::String::lossy(line)); }
};

// Arm NN logs to standard output, where our results go.
void redirect_log() {
  using armnn::LogSeverity;
  armnn::ConfigureLogging(false, false, LogSeverity::Warning);
  const auto sink = std::make_shared<RustSink>();
  armnn::SimpleLogger<LogSeverity::Warning>::Get().AddSink(sink);
  armnn::SimpleLogger<LogSeverity::Error>::Get().AddSink(sink);
  armnn::SimpleLogger<LogSeverity::Fatal>::Get().AddSink(sink);
}

// An input or output of the network.
struct Port {
  std::string name;
  armnn::BindingPointInfo binding;
  // Stands in for the caller's buffer while another port is the chosen one.
  std::vector<uint8_t> spare = {};
};

struct Parsed {
  armnn::INetworkPtr network;
  std::vector<Port> inputs = {}, outputs = {};
};

Parsed parse_tflite([[maybe_unused]] const Request &request) {
#ifdef HAVE_TFLITE_PARSER
  const auto parser = armnnTfLiteParser::ITfLiteParser::Create();
  const std::vector<uint8_t> bytes(request.model.begin(), request.model.end());
  Parsed parsed{parser->CreateNetworkFromBinary(bytes)};
  for (const auto &name : parser->GetSubgraphInputTensorNames(0))
    parsed.inputs.push_back({name, parser->GetNetworkInputBindingInfo(0, name)});
  for (const auto &name : parser->GetSubgraphOutputTensorNames(0))
    parsed.outputs.push_back({name, parser->GetNetworkOutputBindingInfo(0, name)});
  return parsed;
#else
  throw std::runtime_error("this Arm NN has no TFLite parser");
#endif
}

Parsed parse_onnx([[maybe_unused]] const Request &request) {
#ifdef HAVE_ONNX_PARSER
  const auto parser = armnnOnnxParser::IOnnxParser::Create();
#if HAS_ONNX_INPUT_SHAPES
  std::map<std::string, armnn::TensorShape> shapes;
  for (const auto &input : request.onnx_inputs)
    if (!input.shape.empty())
      shapes[std::string(input.name)] =
          armnn::TensorShape(static_cast<unsigned>(input.shape.size()), input.shape.data());
  Parsed parsed{parser->CreateNetworkFromBinaryFile(text(request.path).c_str(), shapes)};
#else
  Parsed parsed{parser->CreateNetworkFromBinaryFile(text(request.path).c_str())};
#endif
  for (const auto &input : request.onnx_inputs) {
    const std::string name(input.name);
    parsed.inputs.push_back({name, parser->GetNetworkInputBindingInfo(name)});
  }
  for (const auto &output : request.onnx_outputs) {
    const std::string name(output);
    parsed.outputs.push_back({name, parser->GetNetworkOutputBindingInfo(name)});
  }
  return parsed;
#else
  throw std::runtime_error("this Arm NN has no ONNX parser");
#endif
}

Parsed parse(const Request &request) {
  return request.onnx ? parse_onnx(request) : parse_tflite(request);
}

auto optimizer_options(const Request &request) {
#if HAS_OPAQUE_OPTIONS
  armnn::OptimizerOptionsOpaque options;
  options.SetReduceFp32ToFp16(request.fp16);
#else
  armnn::OptimizerOptions options;
  options.m_ReduceFp32ToFp16 = request.fp16;
#endif
#if HAS_BF16_REDUCTION
  options.m_ReduceFp32ToBf16 = request.bf16;
#endif
#if HAS_THREAD_COUNT
  if (request.threads > 0) {
    const armnn::BackendOptions threads("CpuAcc", {{"NumberOfThreads", request.threads}});
#if HAS_OPAQUE_OPTIONS
    options.AddModelOption(threads);
#else
    options.m_ModelOptions.push_back(threads);
#endif
  }
#endif
  return options;
}

armnn::IOptimizedNetworkPtr optimize(const armnn::INetwork &network, const Request &request) {
  std::vector<armnn::BackendId> devices;
  for (const auto &device : request.devices)
    devices.emplace_back(std::string(device));
  auto optimized =
      armnn::Optimize(network, devices, runtime->GetDeviceSpec(), optimizer_options(request));
  if (!optimized)
    throw std::runtime_error("the optimizer gave up");
  return optimized;
}

Kind kind(armnn::DataType type) {
  switch (type) {
  case armnn::DataType::Float32:
    return Kind::Float32;
  case armnn::DataType::QAsymmU8:
    return Kind::Uint8;
  case armnn::DataType::QAsymmS8:
  case armnn::DataType::QSymmS8:
    return Kind::Int8;
  case armnn::DataType::Signed32:
    return Kind::Int32;
  default:
    return Kind::Other;
  }
}

rust::Vec<Binding> bindings(const std::vector<Port> &ports) {
  rust::Vec<Binding> result;
  for (const auto &port : ports) {
    const armnn::TensorInfo &info = port.binding.second;
    Binding binding{};
    binding.name = rust::String::lossy(port.name);
    binding.kind = kind(info.GetDataType());
    binding.type_name = armnn::GetDataTypeName(info.GetDataType());
    for (unsigned axis = 0; axis < info.GetNumDimensions(); ++axis)
      binding.shape.push_back(info.GetShape()[axis]);
    if (info.IsQuantized() && !info.HasMultipleQuantizationScales()) {
      binding.scale = info.GetQuantizationScale();
      binding.zero_point = info.GetQuantizationOffset();
    }
    result.push_back(std::move(binding));
  }
  return result;
}

// Arm NN takes bare pointers, and trusts them to hold a whole tensor.
void check_size(const Port &port, size_t size) {
  const size_t expected = port.binding.second.GetNumBytes();
  if (size != expected)
    throw std::length_error("'" + port.name + "' takes " + std::to_string(expected) +
                            " bytes, not " + std::to_string(size));
}

void *spare(Port &port) {
  const armnn::TensorInfo &info = port.binding.second;
  const bool offset = info.IsQuantized() && armnn::GetDataTypeSize(info.GetDataType()) == 1;
  port.spare.resize(info.GetNumBytes(),
                    static_cast<uint8_t>(offset ? info.GetQuantizationOffset() : 0));
  return port.spare.data();
}

} // namespace

struct Network::State {
  armnn::NetworkId id = 0;
  std::vector<Port> inputs, outputs;
  std::string dot_graph;
  std::shared_ptr<armnn::IProfiler> profiler;
};

Network::Network(const Request &request) : state(std::make_unique<State>()) {
  if (!runtime)
    throw std::logic_error("the Arm NN runtime is not started");
  if (request.try_in_child)
    try_in_child([&] {
      // Our log's lock may belong to a thread that the child does not have.
      armnn::ConfigureLogging(false, false, armnn::LogSeverity::Fatal);
      optimize(*parse(request).network, request);
    });
  Parsed parsed = parse(request);
  state->inputs = std::move(parsed.inputs);
  state->outputs = std::move(parsed.outputs);

  auto optimized = optimize(*parsed.network, request);
  std::ostringstream graph;
  optimized->SerializeToDot(graph);
  state->dot_graph = graph.str();

  // The overload with INetworkProperties differs between versions.
  std::string cause;
  if (runtime->LoadNetwork(state->id, std::move(optimized), cause) != armnn::Status::Success)
    throw std::runtime_error(cause.empty() ? "the runtime refused the network" : cause);
  state->profiler = runtime->GetProfiler(state->id);

  // What the runtime will copy is the measure for buffers, whatever the parser said.
  for (auto &port : state->inputs) {
    port.binding.second = runtime->GetInputTensorInfo(state->id, port.binding.first);
#if HAS_CONSTANT_INPUTS
    port.binding.second.SetConstant(true);
#endif
  }
  for (auto &port : state->outputs)
    port.binding.second = runtime->GetOutputTensorInfo(state->id, port.binding.first);
}

Network::~Network() {
  try {
    // A profiler that is left on prints its report to standard output.
    state->profiler->EnableProfiling(false);
    runtime->UnloadNetwork(state->id);
  } catch (...) {
    log_line("Warning: a network could not be unloaded");
  }
}

rust::Vec<Binding> Network::inputs() const { return bindings(state->inputs); }

rust::Vec<Binding> Network::outputs() const { return bindings(state->outputs); }

rust::String Network::dot_graph() const { return rust::String::lossy(state->dot_graph); }

rust::String Network::profiler_report() const {
  std::ostringstream report;
  state->profiler->Print(report);
  return rust::String::lossy(report.str());
}

void Network::run(rust::Slice<const Feed> feeds, size_t output, rust::Slice<uint8_t> output_bytes,
                  bool profiled) {
  std::vector<const void *> fed(state->inputs.size());
  for (const auto &feed : feeds) {
    check_size(state->inputs.at(feed.position), feed.bytes.size());
    fed[feed.position] = feed.bytes.data();
  }
  check_size(state->outputs.at(output), output_bytes.size());

  armnn::InputTensors inputs;
  for (auto &port : state->inputs) {
    const void *given = fed[inputs.size()];
    const void *data = given ? given : spare(port);
    inputs.emplace_back(port.binding.first, armnn::ConstTensor(port.binding.second, data));
  }
  armnn::OutputTensors outputs;
  for (auto &port : state->outputs) {
    void *data = &port == &state->outputs[output] ? output_bytes.data() : spare(port);
    outputs.emplace_back(port.binding.first, armnn::Tensor(port.binding.second, data));
  }
  state->profiler->EnableProfiling(profiled);
  if (runtime->EnqueueWorkload(state->id, inputs, outputs) != armnn::Status::Success)
    throw std::runtime_error("the inference failed");
}

Capabilities capabilities() noexcept {
  Capabilities result{};
  result.version = ARMNN_VERSION;
  result.major_version = ARMNN_MAJOR_VERSION;
  result.thread_count = HAS_THREAD_COUNT;
  result.bf16 = HAS_BF16_REDUCTION;
#ifdef HAVE_TFLITE_PARSER
  result.tflite = true;
#endif
#ifdef HAVE_ONNX_PARSER
  result.onnx = true;
#endif
  return result;
}

rust::Vec<rust::String> start(rust::Slice<const uint8_t> plug_in_folder) {
  if (!runtime) {
    redirect_log();
    armnn::IRuntime::CreationOptions options;
    options.m_DynamicBackendsPath = text(plug_in_folder);
    runtime = armnn::IRuntime::CreateRaw(options);
  }
  rust::Vec<rust::String> devices;
  for (const auto &device : runtime->GetDeviceSpec().GetSupportedBackends())
    devices.push_back(rust::String::lossy(device.Get()));
  return devices;
}

std::unique_ptr<Network> load(const Request &request) { return std::make_unique<Network>(request); }

} // namespace boardcheck
