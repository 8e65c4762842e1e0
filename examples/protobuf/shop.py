"""The shop's Protobuf message, built in Python so that this example needs no protoc. As a .proto file it would be:

    message Order {
      string id = 1;
      google.protobuf.Timestamp placed_at = 2;
      int64 cents = 3;
      repeated string skus = 4;
      string coupon = 5;  // Only in revision 2.
    }

`python shop.py REVISION` writes shop.desc, as `protoc --include_imports --descriptor_set_out=shop.desc` would.
"""

import sys
from pathlib import Path

from google.protobuf import descriptor_pb2, timestamp_pb2

FIELDS = [
    {"name": "id", "number": 1, "type": "TYPE_STRING"},
    {"name": "placed_at", "number": 2, "type": "TYPE_MESSAGE", "type_name": ".google.protobuf.Timestamp"},
    {"name": "cents", "number": 3, "type": "TYPE_INT64"},
    {"name": "skus", "number": 4, "type": "TYPE_STRING", "label": "LABEL_REPEATED"},
    {"name": "coupon", "number": 5, "type": "TYPE_STRING"},
]


def files(revision):
    timestamp = descriptor_pb2.FileDescriptorProto.FromString(timestamp_pb2.DESCRIPTOR.serialized_pb)
    shop = descriptor_pb2.FileDescriptorProto(name="shop.proto", package="shop", syntax="proto3")
    shop.dependency.append(timestamp.name)
    shop.message_type.add(name="Order", field=FIELDS if revision == 2 else FIELDS[:-1])
    return [timestamp, shop]


if __name__ == "__main__":
    Path("shop.desc").write_bytes(descriptor_pb2.FileDescriptorSet(file=files(int(sys.argv[1]))).SerializeToString())
