"""Write small CZI and LIF files."""

import struct

import numpy as np
from pylibCZIrw import czi

SCENES = '<Scenes><Scene Index="0" Name="A1"/><Scene Index="1" Name="B7"/></Scenes>'


def write_czi(path, *scenes):
    """CZYX stacks, through Zeiss' own library."""
    with czi.create_czi(str(path)) as file:
        for scene, stack in enumerate(scenes):
            for c, z in np.ndindex(stack.shape[:2]):
                file.write(stack[c, z, ..., None], location=(100 * scene, 0), plane={"C": c, "Z": z}, scene=scene)
        file.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, scale_x=0.5e-6, scale_y=0.5e-6, scale_z=2e-6)
    return path


def describe_scenes(path):
    """As ZEN does. The library does not, so its description of the document makes room."""
    data = path.read_bytes()
    start, stop = data.index(b"</Dimensions>"), data.index(b"</Application>") + len(b"</Application>")
    path.write_bytes(data[:start] + f"<S>{SCENES}</S></Dimensions></Image>".encode().ljust(stop - start) + data[stop:])
    return path


def write_lif(path, stack, axes="ZYX", z_step=2):
    """One series of 16 bits, with pixels of 0.5 µm."""
    layout = dict(zip(axes, zip(stack.shape, stack.strides, strict=True), strict=True))
    count, channel_stride = layout.pop("C", None) or layout.pop("S", (1, 0))
    dimensions = "".join(
        f'<DimensionDescription DimID="{"XYZTλ".index(axis) + 1}" NumberOfElements="{size}" Origin="0" Unit="m" '
        f'Length="{(size - 1) * (z_step if axis == "Z" else 0.5)}e-6" BytesInc="{stride}" BitInc="0"/>'
        for axis, (size, stride) in layout.items()
    )
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="65535" LUTName="{name}" '
        f'NameOfMeasuredQuantity="" Unit="" IsLUTInverted="0" BytesInc="{number * channel_stride}" BitInc="0"/>'
        for number, name in enumerate(["Blue", "Green", "Red"][:count])
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="Series001"><Data><Image>'
        f"<ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"
        f'</Image></Data><Memory Size="{stack.nbytes}" MemoryBlockID="MemBlock_1"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    header = struct.pack("<BI", 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<BQBI", 0x2A, stack.nbytes, 0x2A, 10) + "MemBlock_1".encode("utf-16-le")
    path.write_bytes(b"".join(struct.pack("<II", 0x70, len(part)) + part for part in (header, block)) + stack.tobytes())
    return path
