// What the decode runtime needs of a model.
#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::device {

// Every pointer is to device memory.
struct ModelRows {
  int32_t count = 0;
  const int32_t* tokens = nullptr;      // [count]
  const int32_t* positions = nullptr;   // [count]; -1 is an idle row
  const int32_t* table_rows = nullptr;  // [count], or null if row i uses table row i
  const int32_t* table = nullptr;       // [table rows, table_width]
  int32_t table_width = 0;
};

struct ModelShape {
  std::vector<int> devices;
  int32_t vocabulary = 0;
  int32_t max_length = 0;  // Tokens of one request.
  int32_t decode_rows = 0;
  int32_t prompt_rows = 0;
  int32_t layers = 0;
  int32_t query_width = 0;
};

// Both calls only queue work, on the stream that the model shares with the runtime. If `attention`
// is not null, it receives each layer's outputs as [layers, rows.count, query_width].
class DeviceModel {
 public:
  virtual ~DeviceModel() = default;

  [[nodiscard]] virtual ModelShape shape() const = 0;
  // Appends the rows' keys and values. The last layer stops there.
  virtual void prefill(const ModelRows& rows, uint16_t* attention) = 0;
  // Also writes the live rows of [rows.count, vocabulary] logits. It can be captured into a graph.
  virtual void decode(const ModelRows& rows, uint16_t* attention, float* logits) = 0;
};

}  // namespace lockstep::device
