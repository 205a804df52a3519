"""The largest difference between a controller and its quantised copy, and where it is. As one command:

exactnn error examples/controller.onnx --against examples/controller-int8.onnx --domain -1:1,-2:2
"""

from pathlib import Path

import exactnn

controller = exactnn.load(Path(__file__).with_name("controller.onnx"))
quantised = exactnn.load(Path(__file__).with_name("controller-int8.onnx"))
print(exactnn.error(controller, quantised, "-1:1,-2:2"))
exactnn.plot(controller, "-1:1,-2:2", target=quantised).save("difference.png")
