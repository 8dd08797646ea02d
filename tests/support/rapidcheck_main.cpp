#include <gmock/gmock.h>
#include <rapidcheck/gmock.h>

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  // Without the listener, a failed expectation would fail the test but never shrink the case.
  rc::gmock::RapidCheckListener::install();
  return RUN_ALL_TESTS();
}
