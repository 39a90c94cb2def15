// Arm NN as src/target/runtime/armnn/bridge.rs sees it. No Arm NN type appears here.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>

#include "rust/cxx.h"

namespace rust::behavior {

// By itself cxx catches std::exception only, and anything else would end the process.
template <typename Try, typename Fail>
static void trycatch(Try &&attempt, Fail &&fail) noexcept try {
  attempt();
} catch (const std::exception &error) {
  fail(error.what());
} catch (...) {
  fail("Arm NN threw an exception of an unknown type");
}

} // namespace rust::behavior

namespace boardcheck {

struct Binding;
struct Capabilities;
struct Feed;
struct Request;

// A model that is parsed, optimized and loaded, with a buffer for each input and output.
class Network {
public:
  explicit Network(const Request &request);
  ~Network();

  rust::Vec<Binding> inputs() const;
  rust::Vec<Binding> outputs() const;
  rust::String dot_graph() const;
  rust::String profiler_report() const;

  // Inputs without a feed hold zeros, and other outputs are dropped.
  void run(rust::Slice<const Feed> feeds, size_t output, rust::Slice<uint8_t> output_bytes,
           bool profiled);

private:
  struct State;
  std::unique_ptr<State> state;
};

Capabilities capabilities() noexcept;

// Starts the process's one runtime, unless it runs already, and names its devices.
rust::Vec<rust::String> start(rust::Slice<const uint8_t> plug_in_folder);

std::unique_ptr<Network> load(const Request &request);

} // namespace boardcheck
