// Runs during the build, linked to the toolkit's libcudart. It writes the source of that library's
// error texts, and a weak stub for each export named in its arguments, so that no program dies in
// the loader for want of a symbol.
#include <cuda_runtime_api.h>

#include <fstream>
#include <iomanip>
#include <span>
#include <string_view>

int main(int argc, char** argv) {
  const std::span<char*> arguments(argv, argc);
  std::ofstream out(arguments[1]);
  out << "#include \"harness/simulator/runtime/api/generated.h\"\n"
         "namespace lockstep::sim::runtime {\n"
         "std::span<const ErrorText> error_texts() {\n"
         "  static constexpr ErrorText kTexts[] = {\n";
  for (int code = cudaSuccess; code <= cudaErrorApiFailureBase; ++code) {
    const auto error = static_cast<cudaError_t>(code);
    if (!std::string_view(cudaGetErrorName(error)).starts_with("cuda")) continue;
    out << "      {" << code << ", " << std::quoted(cudaGetErrorName(error)) << ", "
        << std::quoted(cudaGetErrorString(error)) << "},\n";
  }
  out << "  };\n  return kTexts;\n}\n";
  for (const char* name : arguments.subspan(2)) {
    out << "extern \"C\" __attribute__((weak)) int " << name << "() { return unsupported_call("
        << std::quoted(name) << "); }\n";
  }
  out << "}\n";
  return out.flush() ? 0 : 1;
}
