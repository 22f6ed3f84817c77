// Every kernel is one-dimensional. Groups fold into a second axis past 65,535.

#extension GL_EXT_control_flow_attributes : require

layout(local_size_x_id = 0) in;

uint group_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }

uint thread_index() { return group_index() * gl_WorkGroupSize.x + gl_LocalInvocationID.x; }

const uvec4 LANES = uvec4(0, 1, 2, 3);
