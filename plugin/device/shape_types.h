// Lets an eager `tf.shape` return its result on the device.

#ifndef TENON_PLUGIN_DEVICE_SHAPE_TYPES_H_
#define TENON_PLUGIN_DEVICE_SHAPE_TYPES_H_

namespace tenon {

// An output whose full type is "shape tensor" must be in host memory, which no kernel of this
// device asks for, and TensorFlow refuses to return one that is not. Registers a graph pass that
// calls such a result an ordinary tensor.
void RegisterShapeTypePass();

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_SHAPE_TYPES_H_
