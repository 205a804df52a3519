"""The boundary of a set in the plane or in space, as a closed mesh."""

from __future__ import annotations

import io
from typing import NamedTuple

import numpy as np

from exactnn.analysis.complexes.boundaries import OUTSIDE, Boundary, sides_of, without_t_junctions
from exactnn.analysis.complexes.frames import quotients
from exactnn.formats.files import PathLike
from exactnn.formats.outputs import MESH
from exactnn.numbers.floats import Array
from exactnn.numbers.rational import nearest_float
from exactnn.runtime.job import Job


class Mesh(NamedTuple):
    """The boundary of a set, as `Preimage.mesh` gives it.

    Attributes
    ----------
    vertices : Array
        The doubles nearest to distinct exact points.
    faces : Array
        Positions in `vertices`: triangles, anticlockwise as seen from outside, or in the plane segments with
        the set on their left.

    Examples
    --------
    >>> exactnn.preimage(exactnn.dense([([[1, 1]], 0)]), "y <= 1", (0, 1)).mesh().faces.shape
    (3, 2)
    """

    vertices: Array
    faces: Array

    def save(self, path: PathLike) -> None:
        """Write a .ply file. Segments become its edges, at z = 0."""
        is_flat, text = self.vertices.shape[1] == 2, io.StringIO()
        text.write(
            f"ply\nformat ascii 1.0\ncomment exactnn-mesh version 1\nelement vertex {len(self.vertices)}\n"
        )
        text.write("".join(f"property double {axis}\n" for axis in "xyz"))
        if is_flat:
            text.write(
                f"element edge {len(self.faces)}\nproperty int vertex1\nproperty int vertex2\nend_header\n"
            )
        else:
            text.write(
                f"element face {len(self.faces)}\nproperty list uchar int vertex_indices\nend_header\n"
            )
        np.savetxt(text, np.pad(self.vertices, ((0, 0), (0, int(is_flat)))), "%.17g")
        np.savetxt(text, self.faces, "%d %d" if is_flat else "3 %d %d %d")
        MESH.write(path, text.getvalue())


def mesh_of(boundary: Boundary, is_face_to_face: bool, job: Job) -> Mesh:
    """Of the rim, without what other cells of it cover."""
    size = boundary.simplices.shape[1]
    if is_face_to_face:
        used, faces = np.unique(boundary.outward, return_inverse=True)
        vectors = boundary.vectors[used]
        return Mesh(quotients(vectors[:, 1:], vectors[:, :1]), faces.reshape(-1, size))
    simplices = [side.corners for side in sides_of(boundary, job) if side.across == OUTSIDE]
    simplices = without_t_junctions(simplices) if size == 3 else simplices
    numbers = {point: k for k, point in enumerate(dict.fromkeys(p for corners in simplices for p in corners))}
    faces = np.array([[numbers[point] for point in corners] for corners in simplices], np.int64)
    return Mesh(np.array([[*map(nearest_float, point)] for point in numbers]), faces)
