# Takes out the fields that graph/ reads as bytes, so that every release of the schema gives one library.
/^ *optional string overload = [0-9]*;/d
/^ *repeated AttributeProto attribute_proto = 11;/d
/^ *repeated StringStringEntryProto metadata_props = 9;/d
