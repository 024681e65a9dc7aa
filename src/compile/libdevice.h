// NVIDIA's maths library on the GPU.
#pragma once

namespace tegula {

class Function;
struct Installation;

// Rewrites each `libdevice` op as pure inline PTX, which NVRTC makes once and the cache then keeps.
void inlineLibdevice(Function& function, const Installation& installation);

}  // namespace tegula
