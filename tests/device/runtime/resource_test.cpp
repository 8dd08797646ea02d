// What the runtime allocates, waits for and releases.
#include "device/runtime/cuda_scope.h"

#include "rig.h"

namespace lockstep::device {
namespace {

using testing::_;
using testing::DoDefault;
using testing::InSequence;
using testing::IsEmpty;
using testing::NiceMock;
using testing::Throw;

class MockReader : public OutputReader {
 public:
  MOCK_METHOD(Ticket, start, (const std::vector<DeviceRegion>&), (override));
  MOCK_METHOD(std::span<const std::byte>, wait, (Ticket), (override));
  MOCK_METHOD(void, release, (Ticket), (override));
};

class MockAllocator : public Allocator {
 public:
  MOCK_METHOD(void*, allocate, (MemoryKind, size_t), (override));
  MOCK_METHOD(void, release, (MemoryKind, void*), (override));
};

// The mocks pass each call on to the real thing.
class Resources : public Rig {
 protected:
  struct Block {
    MemoryKind kind;
    int device;
    size_t size_bytes;
  };

  Resources() {
    config.layers = 1;
    allocator = &mock_allocator;
    ON_CALL(mock_allocator, allocate).WillByDefault([this](MemoryKind kind, size_t size_bytes) {
      void* memory = cuda_allocator().allocate(kind, size_bytes);
      live[memory] = {kind, current_device(), size_bytes};
      return memory;
    });
    ON_CALL(mock_allocator, release).WillByDefault([this](MemoryKind kind, void* memory) {
      EXPECT_EQ(live.erase(memory), 1);
      cuda_allocator().release(kind, memory);
    });
  }

  void start_with_mock_reader() {
    make_reader = [this] {
      own_reader.emplace(*stream, options.steps_in_flight, 1 << 16, cuda_allocator());
      return &reader;
    };
    ON_CALL(reader, start).WillByDefault([this](auto& regions) {
      return own_reader->start(regions);
    });
    ON_CALL(reader, wait).WillByDefault([this](int ticket) { return own_reader->wait(ticket); });
    ON_CALL(reader, release).WillByDefault([this](int ticket) { own_reader->release(ticket); });
    start();
    admit(1, 0, penalised(1));
  }

  [[nodiscard]] size_t live_bytes(MemoryKind kind, int device) const {
    size_t total = 0;
    for (const auto& [memory, block] : live) {
      if (block.kind == kind && block.device == device) total += block.size_bytes;
    }
    return total;
  }

  PendingStep submit_unchecked() { return runtime->submit(runtime->prepare(input(true)), launch); }

  NiceMock<MockReader> reader;
  NiceMock<MockAllocator> mock_allocator;
  std::map<void*, Block> live;
};

TEST_F(Resources, ABlockingReadComesAfterTheModelAndReleasesOnce) {
  launch = Launch::kEager;
  start_with_mock_reader();
  const InSequence in_order;
  EXPECT_CALL(mock_model, decode);
  EXPECT_CALL(reader, start);
  EXPECT_CALL(reader, wait(0));
  EXPECT_CALL(reader, release(0));
  runtime->run(runtime->prepare(input(true)), launch);
}

TEST_F(Resources, AsynchronousReadsWaitOnlyWhenAskedAndReleaseOnceInAnyOrder) {
  start_with_mock_reader();
  const InSequence in_order;
  EXPECT_CALL(reader, start).Times(3);
  EXPECT_CALL(reader, wait(1));
  EXPECT_CALL(reader, release(1));
  EXPECT_CALL(reader, release(2));
  EXPECT_CALL(reader, wait(0));
  EXPECT_CALL(reader, release(0));

  PendingStep first = submit_unchecked();
  PendingStep second = submit_unchecked();
  PendingStep dropped = submit_unchecked();
  PendingStep moved = std::move(second);
  runtime->read(moved);
  EXPECT_THAT([&] { runtime->read(moved); }, refuses<std::logic_error>("no result to read"));
  dropped = {};
  runtime->read(first);
}

TEST_F(Resources, AGraphsOutputIsBorrowedAndNeverReleased) {
  start_with_mock_reader();
  std::vector<const void*> outputs;
  EXPECT_CALL(reader, start).Times(3).WillRepeatedly([&](const std::vector<DeviceRegion>& regions) {
    outputs.push_back(regions.front().data);
    return own_reader->start(regions);
  });
  EXPECT_CALL(mock_allocator, release).Times(0);
  reset();
  steps(2);
  EXPECT_THAT(outputs, testing::Each(outputs.front()));
  testing::Mock::VerifyAndClearExpectations(&mock_allocator);
}

TEST_F(Resources, AReadThatFailsKeepsItsResultForAnotherTry) {
  start_with_mock_reader();
  EXPECT_CALL(reader, wait).WillOnce(Throw(std::runtime_error("no wait"))).WillOnce(DoDefault());
  EXPECT_CALL(reader, release);
  PendingStep pending = submit_unchecked();
  EXPECT_THAT([&] { runtime->read(pending); }, refuses<std::runtime_error>("no wait"));
  EXPECT_THAT(runtime->read(pending).samples, testing::SizeIs(4));
}

TEST_F(Resources, AFailedReleaseBlocksNewStepsUntilACleanUpSucceeds) {
  start_with_mock_reader();
  EXPECT_CALL(reader, release(0))
      .WillOnce(Throw(std::runtime_error("first failure")))
      .WillOnce(Throw(std::runtime_error("second failure")))
      .WillOnce(DoDefault());
  reset();
  EXPECT_TRUE(runtime->needs_clean_up());
  EXPECT_THAT(submitting(input()), refuses<std::logic_error>("a release failed: first failure"));
  EXPECT_THAT([&] { runtime->warm_up({.lanes = 4, .table_width = 8}, launch); },
              refuses<std::logic_error>("clean-up"));

  EXPECT_THAT([&] { runtime->clean_up(); }, refuses<std::runtime_error>("second failure"));
  EXPECT_THAT(submitting(input()), refuses<std::logic_error>("clean-up"));
  runtime->clean_up();
  runtime->clean_up();
  testing::Mock::VerifyAndClearExpectations(&reader);
  steps(2);
}

TEST_F(Resources, AStepThatFailsLateCanBeRunAgainAsAReset) {
  start_with_mock_reader();
  reset();
  EXPECT_CALL(reader, start)
      .WillOnce(Throw(std::runtime_error("no copy")))
      .WillRepeatedly(DoDefault());
  EXPECT_CALL(reader, release).Times(4);
  EXPECT_THAT(submitting(input()), refuses<std::runtime_error>("no copy"));
  EXPECT_THAT(submitting(input()), refuses("holds no token")) << "the device has moved on";
  reset();
  steps(3);
}

TEST_F(Resources, MoreStepsThanMayBeInFlightAreRefused) {
  options.steps_in_flight = 2;
  start();
  admit(1, 0, seeded(1));
  submit(input(true));
  submit(input());
  EXPECT_THAT(submitting(input()), refuses<std::logic_error>("limit of 2 unread steps"));
  read();
  step();
}

TEST_F(Resources, PromptsThatAreNeverReadDoNotOverwriteTheirStaging) {
  options.lanes = 8;
  options.steps_in_flight = 1;
  start();
  for (int32_t lane = 0; lane < 8; ++lane) admit(lane, lane, {.seed = lane, .logprobs = 0});
  reset();
}

TEST_F(Resources, PlannedBytesAreWhatIsAllocated) {
  int device_count = 0;
  check(cudaGetDeviceCount(&device_count), "counting devices");
  for (int variant = 0; variant < 8; ++variant) {
    SCOPED_TRACE(variant);
    const bool odd = variant % 2 == 1;
    config.layers = 1 + variant % 3;
    config.tied_embeddings = odd;
    config.qkv_bias = !odd;
    config.attention.position.scheme = model::PositionScheme(variant % 4);
    config.attention.position.learned_positions = variant % 4 == 3 ? 50 : 0;
    options.observe = variant >= 2;
    options.device_sampling = variant != 5;
    options.sampler_rows = 4 + variant;
    options.layout.capacity = odd ? 1500 : 16;
    if (variant >= 4 && device_count >= 3) options.devices = {0, 1, 2};
    start();

    const auto model_bytes = Transformer::planned_bytes(transformer_options(), query_device());
    const RuntimeBytes runtime_bytes = DecodeRuntime::planned_bytes(
        RuntimeConfig(options), Transformer::shape_of(transformer_options()));
    EXPECT_EQ(live_bytes(MemoryKind::kPinned, 0), runtime_bytes.pinned);
    for (const int device : options.devices) {
      const auto [weights, activations, workspace] = model_bytes[device];
      EXPECT_EQ(live_bytes(MemoryKind::kDevice, device),
                weights + activations + workspace + (device == 0 ? runtime_bytes.device : 0));
    }
  }
}

TEST_F(Resources, AFailureOfAnyAllocationReleasesTheEarlierOnes) {
  int allocations_left = 0;
  const auto is_last = [&](MemoryKind) { return allocations_left-- == 0; };
  EXPECT_CALL(mock_allocator, allocate).Times(testing::AnyNumber());
  ON_CALL(mock_allocator, allocate(testing::Truly(is_last), _))
      .WillByDefault(Throw(std::runtime_error("no memory")));
  int failures = 0;
  for (; !runtime; ++failures) {
    stop();
    ASSERT_THAT(live, IsEmpty());
    allocations_left = failures;
    try {
      start();
    } catch (const std::runtime_error& error) {
      EXPECT_STREQ(error.what(), "no memory");
    }
  }
  EXPECT_GT(failures, static_cast<int>(live.size()));
}

TEST_F(Resources, MemoryWhoseReleaseFailedIsStillOwned) {
  PinnedBuffer<int32_t> buffer(4, mock_allocator);
  EXPECT_CALL(mock_allocator, release(MemoryKind::kPinned, buffer.data()))
      .WillOnce(Throw(std::runtime_error("no free")))
      .WillOnce(DoDefault());
  EXPECT_THAT([&] { buffer.release(); }, refuses<std::runtime_error>("no free"));
  const PinnedBuffer<int32_t> heir = std::move(buffer);
  EXPECT_EQ(heir.size(), 4);
}

TEST_F(Resources, ASteadyGraphStepAllocatesNothingWaitsOnceAndUploadsOnlySeeds) {
  if (simulator == nullptr) GTEST_SKIP() << "needs the simulator's counters";
  constexpr uint64_t kSeedBytes = 4 * sizeof(uint64_t);
  constexpr uint64_t kTableBytes = 4 * kCapacity * sizeof(int32_t);
  for (const int steps_in_flight : {1, 3}) {
    options.steps_in_flight = steps_in_flight;
    start();
    admit(1, 0, penalised(1), {1, 2});
    admit(2, 2, {.top_k = 5, .logprobs = 3}, {3, 4});
    reset();
    for (int i = 1; i < steps_in_flight; ++i) submit(input());

    for (int i = 0; i < 8; ++i) {
      const bool new_page = (requests.at(1).sequence.length() + 1) % kPageSize == 0;
      const sim::control::Counters before = simulator->counters();
      submit(input());
      EXPECT_EQ(simulator->counters().synchronisations, before.synchronisations);
      read();
      const sim::control::Counters after = simulator->counters();

      EXPECT_EQ(after.synchronisations - before.synchronisations, 1);
      EXPECT_EQ(after.device.allocations, before.device.allocations);
      EXPECT_EQ(after.pinned.allocations, before.pinned.allocations);
      EXPECT_EQ(after.graph_instantiations, before.graph_instantiations);
      EXPECT_EQ(after.graph_launches - before.graph_launches, 1);
      EXPECT_EQ(after.uploads.pinned.calls - before.uploads.pinned.calls, new_page ? 2 : 1);
      EXPECT_EQ(after.uploads.pinned.bytes - before.uploads.pinned.bytes,
                kSeedBytes + (new_page ? kTableBytes : 0));
      EXPECT_EQ(after.downloads.pinned.calls - before.downloads.pinned.calls, 1);
    }
  }
  EXPECT_EQ(simulator->counters().uploads.pageable.calls, 0);
  EXPECT_EQ(simulator->counters().downloads.pageable.calls, 0);
}

}  // namespace
}  // namespace lockstep::device
