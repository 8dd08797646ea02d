#include "harness/minimiser/simplifications.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "traces/paged_call.h"

namespace lockstep::minimiser {
namespace {

using traces::Trace;

// Tries edits on one part of a trace.
template <typename Part>
class Editor {
 public:
  Editor(std::function<Part&(Trace&)> find, Attempt attempt)
      : find_(std::move(find)), attempt_(std::move(attempt)) {}

  // The same editor, with `mend` run after each of its edits, and of those of its parts.
  Editor followed_by(void (*mend)(Part&)) const {
    const auto attempt = [*this, mend](const Edit& change) {
      return attempt_([&](Trace& trace) {
        change(trace);
        mend(find_(trace));
      });
    };
    return {find_, attempt};
  }

  bool edit(const std::function<void(Part&)>& change) const {
    return attempt_([&](Trace& trace) { change(find_(trace)); });
  }

  template <typename Field>
  void set(Field Part::*field, std::type_identity_t<Field> value) const {
    edit([&](Part& part) { part.*field = value; });
  }

  template <typename... Fields>
  void reset(Fields Part::*... fields) const {
    const Part plain;
    (set(fields, plain.*fields), ...);
  }

  // Looks for the least value that fails, in ever smaller strides. `fit` mends what depends on it.
  void lower(
      int32_t Part::*field, int32_t least,
      const std::function<void(Part&)>& fit = [](Part&) {}) const {
    int32_t value = least;
    edit([&](Part& part) { value = part.*field; });
    for (int32_t stride = value - least; stride > 0; stride = std::min(stride / 2, value - least)) {
      const auto change = [&](Part& part) {
        part.*field = value - stride;
        fit(part);
      };
      if (edit(change)) value -= stride;
    }
  }

  template <typename Inner>
  Editor<Inner> operator[](Inner Part::*field) const {
    return {[find = find_, field](Trace& trace) -> Inner& { return find(trace).*field; }, attempt_};
  }

  template <typename Row>
  Editor<Row> row(std::vector<Row> Part::*rows, size_t index) const {
    return {[=, find = find_](Trace& trace) -> Row& { return (find(trace).*rows)[index]; },
            attempt_};
  }

  [[nodiscard]] size_t row_count() const {
    size_t count = 0;
    edit([&](Part& part) { count = part.rows.size(); });
    return count;
  }

  // Drops rows in whole groups.
  void drop_rows(size_t group) const {
    for (size_t span = std::bit_ceil(row_count() / group) * group; span >= group; span /= 2) {
      for (size_t first = 0; first < row_count();) {
        const bool dropped = edit([&](Part& part) {
          const size_t end = std::min(first + span, part.rows.size());
          part.rows.erase(part.rows.begin() + first, part.rows.begin() + end);
        });
        if (!dropped) first += span;
      }
    }
  }

 private:
  std::function<Part&(Trace&)> find_;
  Attempt attempt_;
};

void simplify(const Editor<model::SamplingParams>& params) {
  using P = model::SamplingParams;
  if (params.edit([](P& part) { part = {.seed = part.seed}; })) return;
  params.reset(&P::logprobs, &P::repetition_penalty, &P::frequency_penalty, &P::presence_penalty,
               &P::min_p, &P::top_p, &P::top_k, &P::temperature);
}

void simplify(const Editor<model::AttentionConfig>& config) {
  using C = model::AttentionConfig;
  config.edit([](C& part) { part.query_heads = part.kv_heads = 1; });
  config.edit([](C& part) { part.query_heads = part.kv_heads; });
  config.edit([](C& part) {
    part.cache = model::CacheType::kElement;
    part.key_scale = part.value_scale = 1;
  });
  config.reset(&C::position, &C::head_size, &C::element, &C::position_shift, &C::sinks, &C::window);
}

void simplify(const Editor<traces::Recipe>& recipe) {
  using R = traces::Recipe;
  if (recipe.edit([](R& part) { part = {.seed = part.seed}; })) return;
  recipe.reset(&R::overrides, &R::offset, &R::scale);
}

void simplify(const Editor<traces::Scenario>& scenario) {
  using M = model::ModelConfig;
  using E = traces::EngineSettings;
  const auto engine = scenario[&traces::Scenario::engine];
  engine.reset(&E::observe, &E::graphs, &E::device_feedback, &E::device_sampling, &E::force_top_k,
               &E::prefix_sharing, &E::sampler_rows, &E::host_pages, &E::prompt_rows);
  engine.reset(&E::draft_ngram);
  engine.lower(&E::max_drafts, 0);
  engine.lower(&E::steps_ahead, 0);
  engine.lower(&E::lanes, 1);

  bool seeded = false;
  scenario.edit([&](traces::Scenario& part) { seeded = part.weights.empty(); });
  if (!seeded) return;
  const auto model = scenario[&traces::Scenario::model];
  model.lower(&M::layers, 1);
  model.reset(&M::qkv_bias, &M::qk_norm, &M::tied_embeddings, &M::norm_epsilon);
  simplify(model[&M::attention]);
}

void simplify(const Editor<traces::Admit>& admit) {
  using traces::Prompt;
  const auto prompt = admit[&traces::Admit::prompt];
  prompt.lower(&Prompt::length, 0, [](Prompt& part) {
    part.blocks.resize((part.length + part.block_size - 1) / part.block_size);
  });
  while (prompt.edit([](Prompt& part) { part.tokens.resize(part.tokens.size() / 2); })) {
  }
  admit.lower(&traces::Admit::max_output, 1);
  simplify(admit[&traces::Admit::sampling]);
}

void simplify(const Editor<traces::Fork>& fork) {
  fork.lower(&traces::Fork::max_output, 1);
  simplify(fork[&traces::Fork::sampling]);
}

void simplify(const Editor<traces::Update>& update) { simplify(update[&traces::Update::sampling]); }

void simplify(const Editor<traces::Draft>& draft) {
  using D = traces::Draft;
  draft.reset(&D::tokens, &D::wrong);
  draft.lower(&D::length, 0, [](D& part) {
    std::erase_if(part.wrong, [&](int32_t index) { return index >= part.length; });
  });
}

void simplify(const Editor<traces::Step>& step) { step.lower(&traces::Step::count, 1); }

void simplify(const Editor<traces::AttentionCall>& call) {
  using C = traces::AttentionCall;
  using R = traces::AttentionRow;
  call.reset(&C::beam_width);
  C current;
  call.edit([&](C& part) { current = part; });
  call.drop_rows(current.beam_width);
  for (size_t index = 0; index < call.row_count(); ++index) {
    const auto row = call.row(&C::rows, index);
    for (const auto recipe : {&R::keys, &R::values, &R::projected}) simplify(row[recipe]);
    row.lower(&R::length, 1, [size = current.page_size](R& part) {
      if (size > 0) part.pages.resize((part.length + size - 1) / size);
    });
  }
  simplify(call[&C::config]);
  call.reset(&C::bias, &C::spare_width, &C::max_splits, &C::dispatch);
  call.edit([](C& part) {
    if (part.page_size == 0) return;
    part.pages = 1;
    for (R& row : part.rows) {
      for (int32_t& page : row.pages) page = part.pages++;
    }
  });
}

void simplify(const Editor<traces::SamplingCall>& call) {
  using C = traces::SamplingCall;
  using R = traces::SamplingRow;
  call.drop_rows(1);
  call.lower(&C::vocabulary, 1, [](C& part) {
    const auto outside = [&](uint64_t token) {
      return std::cmp_greater_equal(token, part.vocabulary);
    };
    for (R& row : part.rows) {
      std::erase_if(row.prompt, outside);
      std::erase_if(row.output, outside);
      std::erase_if(row.logits.overrides, [&](const auto& entry) { return outside(entry.index); });
    }
  });
  for (size_t index = 0; index < call.row_count(); ++index) {
    const auto row = call.row(&C::rows, index);
    simplify(row[&R::sampling]);
    simplify(row[&R::logits]);
    row.reset(&R::draw, &R::position, &R::prompt, &R::output);
  }
}

void simplify(const Editor<traces::ProductCall>& call) {
  using C = traces::ProductCall;
  for (const auto recipe : {&C::input, &C::norm_weights, &C::weights, &C::output}) {
    simplify(call[recipe]);
  }
  call.reset(&C::idle, &C::source, &C::element, &C::accumulate, &C::norm_epsilon, &C::first_column,
             &C::columns);
  call.edit([](C& part) {
    if (part.idle.size() < 2) return;
    part.rows -= static_cast<int32_t>(part.idle.size()) - 1;
    part.idle = {0};
  });
  call.lower(&C::rows, 1, [](C& part) {
    std::erase_if(part.idle, [&](int32_t row) { return row >= part.rows; });
  });
  call.lower(&C::outputs, 1);
  for (int32_t stride = model::kMaxWidth / 2; stride >= 8; stride /= 2) {
    call.edit([=](C& part) { part.inputs -= part.inputs > stride ? stride : 0; });
  }
}

void simplify(const Editor<traces::PagedCall>& call) {
  using C = traces::PagedCall;
  using P = model::AttentionProblem;
  using R = traces::PagedRow;
  const auto mended = call.followed_by(traces::mend);
  mended.drop_rows(1);
  const auto problem = mended[&C::problem];
  for (const model::Feature& feature : model::features()) {
    problem.edit([&](P& part) { feature.set(part, 0); });
  }
  problem.edit([](P& part) {
    part.query_heads = group_size(part);
    part.kv_heads = 1;
  });
  problem.edit([](P& part) { part.query_heads = part.kv_heads; });
  problem.reset(&P::cache, &P::element, &P::head_size);
  mended.reset(&C::spare_width);
  call.edit(traces::pack_pages);
  for (size_t index = 0; index < call.row_count(); ++index) {
    const auto row = mended.row(&C::rows, index);
    row.lower(&R::new_tokens, 1);
    // Many bugs come back with each page or tile.
    for (int32_t span = 16; span <= 4096; span *= 2) {
      if (row.edit(
              [=](R& part) { part.length = std::min(part.length, span + part.length % span); }))
        break;
    }
    row.lower(&R::length, 1);
    for (const auto recipe : {&R::queries, &R::keys, &R::values}) simplify(row[recipe]);
  }
  mended.reset(&C::page_size);
}

void simplify(const Editor<traces::MergeCall>& call) {
  using C = traces::MergeCall;
  using R = traces::MergeRow;
  call.drop_rows(1);
  call.reset(&C::heads, &C::head_size, &C::element, &C::fp32_parts, &C::log_sum_exp);
  call.lower(&C::parts, 1, [](C& part) {
    for (R& row : part.rows) std::erase_if(row.empty_parts, [&](int n) { return n >= part.parts; });
  });
  for (size_t index = 0; index < call.row_count(); ++index) {
    const auto row = call.row(&C::rows, index);
    row.reset(&R::empty_parts);
    for (const auto recipe : {&R::outputs, &R::log_sum_exps}) simplify(row[recipe]);
  }
}

void simplify(const Editor<traces::TransferCall>& call) {
  using C = traces::TransferCall;
  call.reset(&C::pack, &C::source, &C::destination, &C::device_offset_bytes, &C::device_gap_bytes);
  call.lower(&C::rows, 1);
  call.lower(&C::row_bytes, 1);
}

template <typename Part>
void simplify(const Editor<Part>& /*has nothing to simplify*/) {}

}  // namespace

void simplify(const Trace& trace, const Attempt& attempt) {
  for (size_t index = 0; index < trace.operations.size(); ++index) {
    const auto simplify_operation = [&]<typename Part>(const Part& /*operation*/) {
      simplify(Editor<Part>(
          [index](Trace& whole) -> Part& { return std::get<Part>(whole.operations[index]); },
          attempt));
    };
    std::visit(simplify_operation, traces::Operation(trace.operations[index]));
  }

  const auto header =
      Editor<Trace>([](Trace& whole) -> Trace& { return whole; }, attempt)[&Trace::header];
  using traces::Device;
  header.reset(&traces::Header::profile);
  header.edit([](traces::Header& part) { part.profile = attention_profile(part.profile); });
  header[&traces::Header::device].reset(&Device::count, &Device::model, &Device::multiprocessors,
                                        &Device::stalled_stream, &Device::streams);
  header[&traces::Header::seeds].reset(&traces::Seeds::page_order, &traces::Seeds::schedule);
  if (trace.header.scenario) {
    simplify(Editor<traces::Scenario>(
        [](Trace& whole) -> traces::Scenario& { return *whole.header.scenario; }, attempt));
  }
}

}  // namespace lockstep::minimiser
