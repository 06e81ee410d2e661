// How a high-level call reaches the machine: as a list of tensors and numbers.
#pragma once

namespace npu {
struct Given {
    int64_t value = 0, slot = 0, type = 0;
    Given(const Operand& operand) : value(operand.address), slot(operand.slot), type(operand.type) {}
    template <class T> Given(const AscendC::LocalTensor<T>& tensor) : Given(tensor.operand()) {}
    template <class T> Given(const AscendC::GlobalTensor<T>& tensor) : Given(tensor.operand()) {}
    template <class T> Given(const T* array) : value(int64_t(array)) {}
    template <class T, std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>, int> = 0> Given(T number) : value(int64_t(number)) {}
    template <class T, std::enable_if_t<(type_of<T> >= kind::FLOAT), int> = 0>
    Given(T number) : value(bits_of(double(float(number)))), slot(-1), type(type_of<double>) {}
};

template <class T> Operand when(bool given, const AscendC::LocalTensor<T>& tensor) { return given ? tensor.operand() : none; }

// `spoilable` is a source that the call may use as scratch.
inline int64_t library(int64_t op, const Loc& at, std::initializer_list<Given> arguments,
                       const Operand& scratch = none, const Operand& spoilable = none) {
    Operand result = none;
    for (const Given& each : arguments) result.type = result.type ? result.type : each.type;
    return send(op, at, {int64_t(arguments.begin()), int64_t(arguments.size())}, no_lanes, 0, result, none, spoilable, scratch).result;
}
}  // namespace npu

// Declare a call with and without sharedTmpBuffer. `TMP()` is that parameter, and `SCRATCH` its operand.
#define NPU_TMP() NPU_L<uint8_t>& tmp,
#define NPU_NO_TMP()
#define NPU_WITH_AND_WITHOUT_TMP(Forms, ...) \
    Forms(NPU_TMP, npu::scratch(tmp), ##__VA_ARGS__) Forms(NPU_NO_TMP, npu::none, ##__VA_ARGS__)
