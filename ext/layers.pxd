"""Forward and backward passes of the encoder's layers. All widths are multiples of 16.

A name with the prefix `d` is the gradient of the loss with respect to the rest of the name.
"""

from libc.string cimport memcpy, memset

from simd cimport ConstRow, Row, add_scaled, fast_exp, multiply_add


cdef struct AffineLayer:
    # A matrix [inputs + 1, outputs] at `offset` in the flat weights. Its last row is the bias.
    Py_ssize_t inputs, outputs, offset


cdef inline void affine_forward(
    AffineLayer layer, const float* weights, const float* x, Py_ssize_t x_stride, Py_ssize_t rows,
    float* y,
) noexcept nogil:
    """Compute y = x W + b. If `x_stride` < `layer.inputs`, rows overlap: a 1-D convolution."""
    cdef Py_ssize_t row, n = layer.outputs
    weights += layer.offset
    for row in range(rows):
        copy_vector(y + row * n, weights + layer.inputs * n, n)
    multiply_add(rows, n, layer.inputs, x, x_stride, 1, weights, y, n)


cdef inline void transpose_matrix(
    Row y, ConstRow x, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t block, column, i
    for block in range(rows >> 4):
        for column in range(columns):
            for i in range(16):
                y[column * rows + 16 * block + i] = x[(16 * block + i) * columns + column]


cdef inline void affine_backward(
    AffineLayer layer, const float* transposed, float* gradient,
    const float* x, float* dx, Py_ssize_t x_stride, Py_ssize_t rows, const float* dy,
) noexcept nogil:
    """Accumulate dW += x^T dy, db += sum(dy) and dx += dy W^T. `transposed` holds W^T."""
    cdef Py_ssize_t row, m = layer.inputs, n = layer.outputs
    gradient += layer.offset
    multiply_add(m, n, rows, x, 1, x_stride, dy, gradient, n)
    for row in range(rows):
        add_scaled(gradient + m * n, dy + row * n, 1, n)
    multiply_add(rows, m, n, dy, n, 1, transposed + layer.offset, dx, x_stride)


cdef inline void copy_vector(Row y, ConstRow x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t block
    for block in range(n >> 4):
        memcpy(y + 16 * block, x + 16 * block, 16 * sizeof(float))


cdef inline void fill_zeros(float* x, Py_ssize_t n) noexcept nogil:
    memset(x, 0, n * sizeof(float))


cdef inline void apply_relu(Row x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = x[i] if x[i] > 0 else 0


cdef inline void multiply_elementwise(Row x, ConstRow factors, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] *= factors[i]


cdef inline void mask_gradient(Row dx, ConstRow x, float scale, Py_ssize_t n) noexcept nogil:
    """Backpropagate through ReLU and dropout, which both leave exact zeros in `x`."""
    cdef Py_ssize_t i
    for i in range(n):
        dx[i] = dx[i] * scale if x[i] != 0 else 0


cdef inline void update_state(
    Row state, ConstRow previous, Row gates, ConstRow candidate, Py_ssize_t n
) noexcept nogil:
    """Compute state = previous + g (candidate - previous); store g = sigmoid(gates) in `gates`."""
    cdef Py_ssize_t i
    for i in range(n):
        gates[i] = 1 / (1 + fast_exp(-gates[i]))
        state[i] = previous[i] + gates[i] * (candidate[i] - previous[i])


cdef inline void update_state_backward(
    ConstRow d_state, ConstRow previous, Row d_previous, Row gates, Row candidate, Py_ssize_t n
) noexcept nogil:
    """Accumulate `d_previous`, and overwrite `gates` and `candidate` with their gradients."""
    cdef Py_ssize_t i
    cdef float gate, d_candidate
    for i in range(n):
        gate = gates[i]
        d_candidate = d_state[i] * gate
        d_previous[i] += d_state[i] - d_candidate
        gates[i] = d_candidate * (candidate[i] - previous[i]) * (1 - gate)
        candidate[i] = d_candidate


cdef inline void recurrent_forward(
    const float* x, Py_ssize_t width, float* gates, Py_ssize_t state_dim, Py_ssize_t rows, float* y
) noexcept nogil:
    """Apply a bidirectional gated recurrent layer whose gates depend on the input only.

    Bradbury, Merity, Xiong and Socher (2017), "Quasi-recurrent neural networks" (f-pooling).

        forward[t]  = (1 - g[t]) forward[t - 1]  + g[t] candidate[t]
        backward[t] = (1 - g'[t]) backward[t + 1] + g'[t] candidate'[t]
        y[t + 1]    = concatenate(x[t], forward[t], backward[t])

    Row t of `gates` is (g, candidate, g', candidate'), with g before the sigmoid. The caller sets
    y[0], the initial state; y[rows + 1] is set to zero.
    """
    cdef Py_ssize_t t, y_stride = width + 2 * state_dim
    cdef float* state
    cdef float* gate_row
    fill_zeros(y + (rows + 1) * y_stride, y_stride)
    for t in range(rows):
        copy_vector(y + (t + 1) * y_stride, x + t * width, width)
        state, gate_row = y + (t + 1) * y_stride + width, gates + 4 * t * state_dim
        update_state(state, state - y_stride, gate_row, gate_row + state_dim, state_dim)
    for t in range(rows - 1, -1, -1):
        state = y + (t + 1) * y_stride + width + state_dim
        gate_row = gates + (4 * t + 2) * state_dim
        update_state(state, state + y_stride, gate_row, gate_row + state_dim, state_dim)


cdef inline void recurrent_backward(
    float* dx, Py_ssize_t width, float* gates, Py_ssize_t state_dim, Py_ssize_t rows,
    const float* y, float* dy,
) noexcept nogil:
    """Backpropagate through time: accumulate `dx`, and overwrite `gates` with its gradient."""
    cdef Py_ssize_t t, offset, y_stride = width + 2 * state_dim
    cdef float* gate_row
    for t in range(rows - 1, -1, -1):
        add_scaled(dx + t * width, dy + (t + 1) * y_stride, 1, width)
        offset, gate_row = (t + 1) * y_stride + width, gates + 4 * t * state_dim
        update_state_backward(
            dy + offset, y + offset - y_stride, dy + offset - y_stride, gate_row,
            gate_row + state_dim, state_dim,
        )
    for t in range(rows):
        offset, gate_row = (t + 1) * y_stride + width + state_dim, gates + (4 * t + 2) * state_dim
        update_state_backward(
            dy + offset, y + offset + y_stride, dy + offset + y_stride, gate_row,
            gate_row + state_dim, state_dim,
        )


cdef inline void max_pool_forward(Row pooled, ConstRow x, Py_ssize_t n) noexcept nogil:
    """Add the row `x` to a max-pooling: pooled = max(pooled, x), elementwise."""
    cdef Py_ssize_t i
    for i in range(n):
        pooled[i] = x[i] if x[i] > pooled[i] else pooled[i]


cdef inline void max_pool_backward(
    ConstRow pooled, ConstRow d_pooled, ConstRow x, Row dx, Py_ssize_t n
) noexcept nogil:
    """Add `d_pooled` to `dx` in the elements where the row `x` attained the maximum."""
    cdef Py_ssize_t i
    cdef float gradient
    for i in range(n):
        gradient = d_pooled[i]
        dx[i] += gradient if x[i] == pooled[i] else 0
