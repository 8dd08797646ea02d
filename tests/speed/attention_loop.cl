// The OpenCL twin of attention_loop.cu.
#define HEAD_SIZE 128

kernel void attention(global const float* q, global const float* k, global const float* v,
                      global float* out, int tokens) {
  local float scores[HEAD_SIZE];
  const int head = get_group_id(0);
  const int item = get_local_id(0);
  float maximum = -INFINITY;
  float total = 0;
  float sum = 0;
  for (int tile = 0; tile < tokens; tile += HEAD_SIZE) {
    const int first_row = head * tokens + tile;
    float score = 0;
    for (int i = 0; i < HEAD_SIZE; ++i) {
      score += q[head * HEAD_SIZE + i] * k[(first_row + item) * HEAD_SIZE + i];
    }
    scores[item] = score;
    barrier(CLK_LOCAL_MEM_FENCE);
    float next = maximum;
    for (int i = 0; i < HEAD_SIZE; ++i) next = fmax(next, scores[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    scores[item] = exp(score - next);
    barrier(CLK_LOCAL_MEM_FENCE);
    total *= exp(maximum - next);
    sum *= exp(maximum - next);
    maximum = next;
    for (int i = 0; i < HEAD_SIZE; ++i) {
      total += scores[i];
      sum += scores[i] * v[(first_row + i) * HEAD_SIZE + item];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[head * HEAD_SIZE + item] = sum / total;
}
